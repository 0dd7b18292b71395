package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

type thing = metav1.PartialObjectMetadata

var dry = []string{metav1.DryRunAll}

// rig is a kind's life cycle on the in-memory store. It is its own strategy, codec and backend, so
// that a test steers all three through its fields.
type rig struct {
	storage.Store
	t       *testing.T
	ctx     context.Context
	objects *Objects

	// suffixes complete generated names in turn, and the last is repeated.
	suffixes                                  []string
	problems                                  field.ErrorList
	createsOnUpdate, needsVersion, isGraceful bool
	garbage                                   rest.GarbageCollectionPolicy

	// full refuses all commits but deletions and, with hasReserve, those that use it.
	full, hasReserve bool
	// beforeCommit runs once, before the next commit.
	beforeCommit func()
	// commits has "put" or "delete" for each that succeeded.
	commits []string
}

func newRig(t *testing.T) *rig {
	r := &rig{Store: memory.New(), t: t}
	r.ctx = request.WithNamespace(t.Context(), "a")
	r.ctx = request.WithRequestInfo(r.ctx, &request.RequestInfo{APIVersion: "v1", Resource: "things"})
	collection := store.New(store.Options{Backend: r, Prefix: "/registry", Logger: hclog.NewNullLogger()}).
		Collection(store.Kind{
			Resource: schema.GroupResource{Resource: "things"}, Prefix: "things", Namespaced: true, Codec: r,
		})
	r.objects = New(collection, Rules{
		New:     func() runtime.Object { return &thing{} },
		NewList: func() runtime.Object { return &metav1.PartialObjectMetadataList{} },
		Create:  r, Update: r, Delete: r,
	})
	return r
}

func (r *rig) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if interfere := r.beforeCommit; interfere != nil {
		r.beforeCommit = nil
		interfere()
	}
	if r.full && !write.Delete && (!r.hasReserve || !write.UseReserve) {
		return storage.Outcome{}, storage.ErrFull
	}
	outcome, err := r.Store.Commit(ctx, write)
	if outcome.Committed {
		r.commits = append(r.commits, map[bool]string{false: "put", true: "delete"}[write.Delete])
	}
	return outcome, err
}

func (*rig) Encode(object runtime.Object) ([]byte, error) { return json.Marshal(object) }

func (*rig) Decode(data []byte) (runtime.Object, error) {
	object := &thing{}
	return object, json.Unmarshal(data, object)
}

func (*rig) ObjectKinds(runtime.Object) ([]schema.GroupVersionKind, bool, error) {
	return []schema.GroupVersionKind{{Version: "v1", Kind: "Thing"}}, false, nil
}

func (r *rig) GenerateName(base string) string {
	name := base + r.suffixes[0]
	if len(r.suffixes) > 1 {
		r.suffixes = r.suffixes[1:]
	}
	return name
}

func (r *rig) CheckGracefulDelete(_ context.Context, _ runtime.Object, options *metav1.DeleteOptions) bool {
	if r.isGraceful && options.GracePeriodSeconds == nil {
		options.GracePeriodSeconds = new(int64(30))
	}
	return r.isGraceful
}

func (*rig) Recognizes(schema.GroupVersionKind) bool         { return true }
func (*rig) NamespaceScoped() bool                           { return true }
func (r *rig) AllowCreateOnUpdate(context.Context) bool      { return r.createsOnUpdate }
func (r *rig) AllowUnconditionalUpdate(context.Context) bool { return !r.needsVersion }
func (*rig) Canonicalize(runtime.Object)                     {}
func (*rig) PrepareForCreate(_ context.Context, object runtime.Object) {
	object.(*thing).Generation = 1
}
func (*rig) PrepareForUpdate(_ context.Context, _, _ runtime.Object)    {}
func (r *rig) Validate(context.Context, runtime.Object) field.ErrorList { return r.problems }
func (r *rig) ValidateUpdate(_ context.Context, _, _ runtime.Object) field.ErrorList {
	return r.problems
}
func (*rig) WarningsOnCreate(context.Context, runtime.Object) []string        { return nil }
func (*rig) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }

func (r *rig) DefaultGarbageCollectionPolicy(context.Context) rest.GarbageCollectionPolicy {
	return r.garbage
}

func (r *rig) tryCreate(metadata metav1.ObjectMeta) (*thing, error) {
	metadata.Namespace = "a"
	object, err := r.objects.Create(r.ctx, &thing{ObjectMeta: metadata}, nil, nil)
	created, _ := object.(*thing)
	return created, err
}

func (r *rig) create(name string, finalizers ...string) *thing {
	r.t.Helper()
	created, err := r.tryCreate(metav1.ObjectMeta{Name: name, Finalizers: finalizers})
	r.succeeds(err)
	return created
}

// get is nil for an absent object.
func (r *rig) get(name string) *thing {
	r.t.Helper()
	object, err := r.objects.Get(r.ctx, name, nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	r.succeeds(err)
	return object.(*thing)
}

// edited is an update that changes the current object, as a patch does.
func edited(name string, change func(*thing)) rest.UpdatedObjectInfo {
	return rest.DefaultUpdatedObjectInfo(nil, func(_ context.Context, _, old runtime.Object) (runtime.Object, error) {
		next := old.(*thing).DeepCopy()
		next.Namespace, next.Name = "a", name
		change(next)
		return next, nil
	})
}

func (r *rig) edit(name string, change func(*thing)) error {
	_, _, err := r.objects.Update(r.ctx, name, edited(name, change), nil, nil, false, nil)
	return err
}

func label(key string) func(*thing) {
	return func(object *thing) { metav1.SetMetaDataLabel(&object.ObjectMeta, key, "set") }
}

func dropFinalizers(object *thing) { object.Finalizers = nil }

// delete checks whether the object is reported gone.
func (r *rig) delete(by rest.GracefulDeleter, name string, options metav1.DeleteOptions, wantGone bool) runtime.Object {
	r.t.Helper()
	answer, gone, err := by.Delete(r.ctx, name, nil, &options)
	if err != nil || gone != wantGone {
		r.t.Fatalf("deleting %s gave %t, %v; want %t", name, gone, err, wantGone)
	}
	return answer
}

func (r *rig) succeeds(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) fails(err error, message string) {
	r.t.Helper()
	if err == nil || err.Error() != message {
		r.t.Fatalf("got the error %v, want %s", err, message)
	}
}

// committed checks the commits since it was last called.
func (r *rig) committed(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.commits, want) {
		r.t.Fatalf("storage saw %q, want %q", r.commits, want)
	}
	r.commits = nil
}

func TestAGeneratedNameGetsEightTries(t *testing.T) {
	r := newRig(t)
	r.create("made-taken")
	taken := slices.Repeat([]string{"taken"}, 8)
	r.suffixes = append(taken[:7:7], "free")
	created, err := r.tryCreate(metav1.ObjectMeta{GenerateName: "made-"})
	if err != nil || created.Name != "made-free" {
		t.Fatalf("the eighth try gave %v, %v", created, err)
	}
	r.suffixes = append(taken, "late")
	_, err = r.tryCreate(metav1.ObjectMeta{GenerateName: "made-"})
	r.fails(err, `things "made-taken" already exists, the server was not able to generate a unique name for the object`)
}

func TestCreateRefusals(t *testing.T) {
	r := newRig(t)
	_, err := r.tryCreate(metav1.ObjectMeta{Name: "one", ResourceVersion: "1"})
	r.fails(err, "resourceVersion should not be set on objects to be created")
	// A name that can't be a key is invalid, and not a bad request.
	_, err = r.tryCreate(metav1.ObjectMeta{Name: "50%"})
	r.fails(err, `Thing "50%" is invalid: metadata.name: Invalid value: "50%": may not contain '%'`)
	refuse := func(context.Context, runtime.Object) error { return errors.New("refused") }
	_, err = r.objects.Create(r.ctx, &thing{ObjectMeta: metav1.ObjectMeta{Name: "one"}}, refuse, nil)
	r.fails(err, "refused")
	r.committed()
}

func TestOnlyTheFirstProblemsAreTold(t *testing.T) {
	for detail, want := range map[string]int{"": 1000, strings.Repeat("x", 256<<10): 4} {
		r := newRig(t)
		for i := range 1500 {
			r.problems = append(r.problems, field.Required(field.NewPath("spec").Index(i), detail))
		}
		_, err := r.tryCreate(metav1.ObjectMeta{Name: "one"})
		status, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok || len(status.ErrStatus.Details.Causes) != want {
			t.Errorf("with details of %d bytes, want %d causes in %.200v", len(detail), want, err)
		}
	}
}

func TestAnUpdateIsComputedAgainOnTheNewestObject(t *testing.T) {
	r := newRig(t)
	r.create("one")
	r.beforeCommit = func() { r.succeeds(r.edit("one", label("rival"))) }
	r.succeeds(r.edit("one", label("mine")))
	if got := r.get("one").Labels; len(got) != 2 {
		t.Errorf("an update was lost: %v", got)
	}

	seen := r.get("one").ResourceVersion
	r.beforeCommit = func() { r.succeeds(r.edit("one", label("again"))) }
	r.fails(r.edit("one", func(object *thing) { object.ResourceVersion, object.Labels = seen, nil }),
		`Operation cannot be fulfilled on things "one": `+errModified.Error())

	r.needsVersion = true
	r.fails(r.edit("one", func(object *thing) { object.ResourceVersion = "" }),
		`things "one" is invalid: metadata.resourceVersion: Invalid value: 0: must be specified for an update`)
}

func TestWhenAnUpdateCreates(t *testing.T) {
	for _, c := range []struct{ byKind, forced, subresource, want bool }{
		{want: false},
		{byKind: true, want: true},
		{forced: true, want: true},
		{byKind: true, forced: true, subresource: true, want: false},
	} {
		r := newRig(t)
		r.createsOnUpdate = c.byKind
		objects := r.objects
		if c.subresource {
			objects = objects.Subresource(r)
		}
		_, created, err := objects.Update(r.ctx, "one", edited("one", label("a")), nil, nil, c.forced, nil)
		if created != c.want || apierrors.IsNotFound(err) == c.want || (r.get("one") != nil) != c.want {
			t.Errorf("%+v: created is %t, with the error %v", c, created, err)
		}
	}
}

func TestFinalizersHoldAnObjectUntilTheLastIsDropped(t *testing.T) {
	r := newRig(t)
	r.create("one", "x/a", "x/b")
	marked := r.delete(r.objects, "one", metav1.DeleteOptions{}, false).(*thing)
	if marked.DeletionTimestamp == nil || *marked.DeletionGracePeriodSeconds != 0 || marked.Generation != 2 {
		t.Errorf("the marked object is %+v", marked)
	}
	r.delete(r.objects, "one", metav1.DeleteOptions{}, false)
	r.committed("put", "put")
	r.succeeds(r.edit("one", func(object *thing) { object.Finalizers = []string{"x/b"} }))
	r.succeeds(r.edit("one", dropFinalizers))
	r.committed("put", "delete")
}

func TestGracefulDeletion(t *testing.T) {
	r := newRig(t)
	r.isGraceful = true
	r.create("one")
	within := func(seconds int64) metav1.DeleteOptions { return *metav1.NewDeleteOptions(seconds) }
	// A grace period can only be shortened.
	for _, step := range []struct {
		options metav1.DeleteOptions
		want    int64
	}{{metav1.DeleteOptions{}, 30}, {within(60), 30}, {within(10), 10}} {
		marked := r.delete(r.objects, "one", step.options, false).(*thing)
		if got := *marked.DeletionGracePeriodSeconds; got != step.want {
			t.Fatalf("the grace period is %d, want %d", got, step.want)
		}
	}
	r.succeeds(r.edit("one", label("still-there")))
	r.committed("put", "put", "put", "put")

	// Watchers see the mark before the removal, unless storage is too full for it.
	r.delete(r.objects, "one", within(0), true)
	r.committed("put", "delete")
	r.create("two")
	r.full = true
	r.delete(r.objects, "two", within(0), true)
	r.committed("put", "delete")
}

func TestAGracefulDeletionSparesASuccessorOfTheSameName(t *testing.T) {
	r := newRig(t)
	r.isGraceful = true
	r.create("one")
	var successor *thing
	r.beforeCommit = func() { // The mark.
		r.beforeCommit = func() { // The removal.
			r.delete(r.objects, "one", *metav1.NewDeleteOptions(0), true)
			successor = r.create("one")
		}
	}
	r.delete(r.objects, "one", *metav1.NewDeleteOptions(0), true)
	if left := r.get("one"); left == nil || left.UID != successor.UID {
		t.Errorf("the successor is now %v", left)
	}
}

func TestPropagationFinalizers(t *testing.T) {
	const orphan, foreground = metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents
	for _, c := range []struct {
		kind      rest.GarbageCollectionPolicy
		asked     metav1.DeletionPropagation
		had, want string
	}{
		{asked: metav1.DeletePropagationForeground, had: orphan, want: foreground},
		{asked: metav1.DeletePropagationBackground, had: orphan},
		{had: foreground, want: foreground, kind: rest.OrphanDependents},
		{kind: rest.OrphanDependents, want: orphan},
		{kind: rest.OrphanDependents, asked: metav1.DeletePropagationBackground},
		{kind: rest.Unsupported, asked: metav1.DeletePropagationForeground},
	} {
		r := newRig(t)
		r.garbage = c.kind
		r.create("one", strings.Fields(c.had)...)
		var options metav1.DeleteOptions
		if c.asked != "" {
			options.PropagationPolicy = &c.asked
		}
		r.delete(r.objects, "one", options, c.want == "")
		if left := r.get("one"); left != nil && !slices.Equal(left.Finalizers, []string{c.want}) {
			t.Errorf("%+v: the finalizers are %q", c, left.Finalizers)
		}
	}
}

func TestDeleteAnswersWithAStatusOrTheObject(t *testing.T) {
	r := newRig(t)
	uid := r.create("one").UID
	status := r.delete(r.objects, "one", metav1.DeleteOptions{DryRun: dry}, true).(*metav1.Status)
	if status.Status != metav1.StatusSuccess || status.Details.UID != uid || status.Details.Kind != "things" {
		t.Errorf("got %+v", status)
	}
	r.objects.ReturnsDeleted = true
	if deleted := r.delete(r.objects, "one", metav1.DeleteOptions{}, true).(*thing); deleted.UID != uid {
		t.Errorf("got %+v", deleted)
	}
	r.committed("put", "delete")
}

func TestDeleteCollectionPassesOverWhatIsAlreadyGone(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"a", "b", "c"} {
		r.create(name)
		r.succeeds(r.edit(name, label("doomed")))
	}
	r.create("spared")
	r.beforeCommit = func() { r.delete(r.objects, "b", metav1.DeleteOptions{}, true) }
	selection := &metainternal.ListOptions{LabelSelector: labels.SelectorFromSet(labels.Set{"doomed": "set"})}
	list, err := r.objects.DeleteCollection(r.ctx, nil, &metav1.DeleteOptions{}, selection)
	r.succeeds(err)
	listed := list.(*metav1.PartialObjectMetadataList).Items
	if len(listed) != 3 || r.get("a") != nil || r.get("c") != nil || r.get("spared") == nil {
		t.Errorf("listed %d objects, and storage saw %q", len(listed), r.commits)
	}
}

func TestEveryClaimIsSettledOnce(t *testing.T) {
	r := newRig(t)
	var settled []string
	r.objects.Claim = func(_ context.Context, next, previous runtime.Object, _ bool) (store.Claim, error) {
		what := "update"
		if previous == nil {
			what = "create"
		}
		if next == nil {
			what = "removal"
		}
		return store.Claim{Settle: func(_ context.Context, fate store.Fate) {
			settled = append(settled, fmt.Sprint(what, " ", fate == store.Committed))
		}}, nil
	}
	expect := func(want ...string) {
		t.Helper()
		if !slices.Equal(settled, want) {
			t.Errorf("settled %q, want %q", settled, want)
		}
		settled = nil
	}
	r.create("one", "x/a")
	r.create("two", "x/a")
	expect("create true", "create true")
	r.problems = field.ErrorList{field.Required(field.NewPath("spec"), "")}
	r.fails(r.edit("one", label("a")), `Thing "one" is invalid: spec: Required value`)
	expect("update false")
	r.problems = nil

	r.delete(r.objects, "one", metav1.DeleteOptions{}, false)
	r.succeeds(r.edit("one", dropFinalizers))
	expect("update false", "removal true")

	// A subresource claims nothing for its update, but does for the removal that it causes.
	r.objects = r.objects.Subresource(r)
	r.succeeds(r.edit("two", label("a")))
	r.delete(r.objects, "two", metav1.DeleteOptions{}, false)
	r.succeeds(r.edit("two", dropFinalizers))
	expect("removal true")
}

// twoStep holds an object for as long as it has the label that its mark adds.
func (r *rig) twoStep(reported *int) TwoStep {
	r.objects.Removable = func(object runtime.Object) bool { return object.(*thing).Labels["content"] == "" }
	return TwoStep{
		Objects: r.objects, PreconditionFailed: "Not so",
		Mark:   func(object runtime.Object, _ *metav1.DeleteOptions) { label("content")(object.(*thing)) },
		Marked: func(context.Context, runtime.Object) { *reported++ },
	}
}

func TestTwoStepDeletion(t *testing.T) {
	r, reported := newRig(t), 0
	deleter, uid := r.twoStep(&reported), r.create("one").UID
	_, _, err := deleter.Delete(r.ctx, "absent", nil, nil)
	r.fails(err, `things "absent" not found`)
	_, _, err = deleter.Delete(r.ctx, "one", nil, metav1.NewPreconditionDeleteOptions("another"))
	r.fails(err, `Operation cannot be fulfilled on things "one": `+
		"Not so: UID in precondition: another, UID in object meta: "+string(uid))
	refuse := func(context.Context, runtime.Object) error { return errors.New("refused") }
	_, _, err = deleter.Delete(r.ctx, "one", refuse, nil)
	r.fails(err, "refused")
	r.delete(deleter, "one", metav1.DeleteOptions{DryRun: dry}, false)
	r.committed("put")

	for range 2 {
		marked := r.delete(deleter, "one", metav1.DeleteOptions{}, false).(*thing)
		if marked.DeletionTimestamp == nil || marked.Labels["content"] == "" || reported != 1 {
			t.Fatalf("after %d reports, the object is %+v", reported, marked)
		}
	}
	r.committed("put")
	r.objects.Removable = nil
	r.delete(deleter, "one", metav1.DeleteOptions{}, true)
	r.committed("delete")
}

func TestTwoStepDeletionSparesASuccessorOfTheSameName(t *testing.T) {
	r, reported := newRig(t), 0
	deleter := r.twoStep(&reported)
	r.create("one")
	r.delete(deleter, "one", metav1.DeleteOptions{}, false)
	r.objects.Removable = nil
	r.beforeCommit = func() {
		r.delete(deleter, "one", metav1.DeleteOptions{}, true)
		r.create("one")
	}
	_, _, err := deleter.Delete(r.ctx, "one", nil, nil)
	if !apierrors.IsConflict(err) || r.get("one") == nil {
		t.Errorf("got %v, and storage saw %q", err, r.commits)
	}
}

func TestTwoStepDeletionOfACollectionOnlyMarks(t *testing.T) {
	r, reported := newRig(t), 0
	r.create("one")
	r.create("two")
	_, err := r.twoStep(&reported).DeleteCollection(r.ctx, nil, &metav1.DeleteOptions{}, nil)
	r.succeeds(err)
	if reported != 2 || r.get("one").Labels["content"] == "" || r.get("two").Labels["content"] == "" {
		t.Errorf("%d objects were reported, and storage saw %q", reported, r.commits)
	}
}
