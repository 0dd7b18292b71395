package changedfields

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func podOwners() Owners {
	kind := corev1.SchemeGroupVersion.WithKind("Pod")
	fields := must(managedfields.NewDefaultFieldManager(applyconfigurations.NewTypeConverter(scheme.Scheme),
		scheme.Scheme, scheme.Scheme, scheme.Scheme, kind, kind.GroupVersion(), "", nil))
	return Owners{Fields: fields, Convertor: runtime.UnsafeObjectConvertor(scheme.Scheme), Version: kind.GroupVersion()}
}

func firstPod(owners Owners) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{"k0": "v"}, Finalizers: []string{"f"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "k0", Image: "first"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodPending},
	}
	pod = owners.Fields.UpdateNoErrors(&corev1.Pod{TypeMeta: pod.TypeMeta}, pod, "creator").(*corev1.Pod)
	pod.UID = "uid"
	return pod
}

var patches = []string{
	`{}`,
	`{"metadata":{"labels":{"k%d":"v%d"}}}`,
	`{"metadata":{"labels":{"k%d":null},"annotations":{"a":"v%d"}}}`,
	`{"metadata":{"labels":null}}`,
	`{"spec":{"containers":[{"name":"k%d","image":"v%d"}]}}`,
	`{"spec":{"containers":[{"name":"k%d","$patch":"delete"}],"hostname":"v%d"}}`,
	`{"status":{"conditions":[{"type":"k%d","status":"v%d"}]}}`,
	`{"status":null,"spec":{"nodeName":"k%d-%d"}}`,
}

func randomPatch(random *rand.Rand) string {
	patch := patches[random.IntN(len(patches))]
	if strings.Contains(patch, "%d") {
		return fmt.Sprintf(patch, random.IntN(3), random.IntN(3))
	}
	return patch
}

func merged(object runtime.Object, patch string) *corev1.Pod {
	text := must(strategicpatch.StrategicMergePatch(must(json.Marshal(object)), []byte(patch), &corev1.Pod{}))
	result := &corev1.Pod{}
	must(0, json.Unmarshal(text, result))
	return result
}

func withoutTimes(object runtime.Object) map[string]metav1.ManagedFieldsEntry {
	owners := map[string]metav1.ManagedFieldsEntry{}
	for _, owner := range object.(*corev1.Pod).ManagedFields {
		owner.Time = nil
		owners[owner.Manager] = owner
	}
	return owners
}

func TestOwnersAreThoseOfTheWholeObject(t *testing.T) {
	owners, random := podOwners(), rand.New(rand.NewPCG(3, 4))
	pod := firstPod(owners)
	for range 300 {
		patch, manager := randomPatch(random), fmt.Sprint("manager-", random.IntN(3))
		untouched := pod.DeepCopy()
		want := owners.Fields.UpdateNoErrors(pod.DeepCopy(), merged(pod, patch), manager)
		got := owners.Update(pod, merged(pod, patch), manager).(*corev1.Pod)
		if len(got.ManagedFields) == 0 || !equality.Semantic.DeepEqual(withoutTimes(got), withoutTimes(want)) {
			t.Fatalf("after %s by %s:\n got %v\nwant %v", patch, manager, withoutTimes(got), withoutTimes(want))
		}
		if !equality.Semantic.DeepEqual(pod, untouched) ||
			!equality.Semantic.DeepEqual(got.Spec, want.(*corev1.Pod).Spec) {
			t.Fatalf("%s changed more than the owners", patch)
		}
		pod = got
	}
}

func TestPatchingWhatIsReachableIsPatchingAll(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	texts := []string{
		`{"$retainKeys":["metadata"],"metadata":{}}`, `{"$patch":"replace","spec":{}}`, `{"metadata":null}`,
		`{"metadata":{"managedFields":null}}`, `{"metadata":{"$patch":"replace","name":"web"}}`,
		`{"metadata":{"managedFields":[{}]}}`,
	}
	for range 40 {
		texts = append(texts, randomPatch(random))
	}
	pod := merged(firstPod(podOwners()), `{}`)
	for _, text := range texts {
		var patch map[string]any
		must(0, json.Unmarshal([]byte(text), &patch))
		untouched := pod.DeepCopy()
		reachable, complete := Patched(pod, patch)
		got := merged(reachable, text)
		complete(got)
		if want := merged(pod, text); !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", text, got, want)
		}
		for i := range got.Spec.Containers {
			got.Spec.Containers[i].Image = "changed"
		}
		if !equality.Semantic.DeepEqual(pod, untouched) {
			t.Fatalf("%s: the result shares memory with the original", text)
		}
	}
}
