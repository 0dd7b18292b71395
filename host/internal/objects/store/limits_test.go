package store

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

const sizedKey = "/registry/things/a/one"

// cramped is a store that may be full, and may have a limit of its own.
type cramped struct {
	storage.Store
	full     bool
	maxValue int
}

func (c *cramped) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	switch {
	case c.full && !write.Delete && !write.UseReserve:
		return storage.Outcome{}, storage.ErrFull
	case c.maxValue > 0 && len(write.Value) > c.maxValue:
		return storage.Outcome{}, storage.ErrTooLarge
	}
	return c.Store.Commit(ctx, write)
}

// sized returns a thing that is stored in exactly so many bytes. Its fill tells it from another of that size.
func sized(bytes int, fill string) *thing {
	object := &thing{ObjectMeta: metav1.ObjectMeta{UID: "uid", GenerateName: fill}}
	encoded, _ := json.Marshal(object)
	object.GenerateName += strings.Repeat(fill, bytes-len(encoded))
	return object
}

// holding returns a store with object in it, unless that is nil, as an earlier build may have left it.
func holding(t *testing.T, object *thing) *cramped {
	backend := &cramped{Store: memory.New()}
	if object != nil {
		value, _ := json.Marshal(object)
		if _, err := backend.Commit(t.Context(), storage.Write{Key: sizedKey, Value: value}); err != nil {
			t.Fatal(err)
		}
	}
	return backend
}

func apply(t *testing.T, c *Collection, name string, change Change) (Result, error) {
	return c.Write(t.Context(), Target{Namespace: "a", Name: name}, func(context.Context, runtime.Object) (Change, error) {
		return change, nil
	})
}

func TestSizeLimitAndReserve(t *testing.T) {
	const largest, oversize = 3<<19 - 4<<10 - 5*len(sizedKey), 3 << 19
	for name, c := range map[string]struct {
		full     bool
		from, to int
		purpose  Purpose
		want     error
	}{
		"the largest new object":        {to: largest},
		"a byte more":                   {to: largest + 1, want: ErrTooLarge},
		"an update to a byte more":      {from: 100, to: largest + 1, want: ErrTooLarge},
		"the host's own, a byte more":   {from: 100, to: largest + 1, purpose: Bootstrap, want: ErrTooLarge},
		"the largest gets a status":     {from: largest, to: largest + 2<<10, purpose: Upkeep},
		"which leaves room for a mark":  {from: largest, to: largest + 2<<10 + 1, purpose: Upkeep, want: ErrTooLarge},
		"an oversize object changes":    {from: oversize, to: oversize},
		"an oversize object shrinks":    {from: oversize, to: oversize - 1},
		"an oversize object grows":      {from: oversize, to: oversize + 1, want: ErrTooLarge},
		"an oversize release grows":     {from: oversize, to: oversize + 1, purpose: Release, want: ErrTooLarge},
		"an oversize object is marked":  {from: oversize, to: oversize + 100, purpose: Deletion},
		"full: a create":                {full: true, to: 100, want: storage.ErrFull},
		"full: an update":               {full: true, from: 1000, to: 999, want: storage.ErrFull},
		"full: a much smaller object":   {full: true, from: 1000, to: 750},
		"full: a release":               {full: true, from: 1000, to: 1000, purpose: Release},
		"full: a release that grows":    {full: true, from: 1000, to: 1001, purpose: Release, want: storage.ErrFull},
		"full: upkeep":                  {full: true, from: 50_000, to: 50_000 + 8<<10, purpose: Upkeep},
		"full: too much upkeep":         {full: true, from: 50_000, to: 50_001 + 8<<10, purpose: Upkeep, want: storage.ErrFull},
		"full: a small vital object":    {full: true, to: 500, purpose: Upkeep},
		"full: a large vital object":    {full: true, to: 50_000, purpose: Upkeep, want: storage.ErrFull},
		"full: a default of the host's": {full: true, to: 50_000, purpose: Bootstrap},
		"full: a mark":                  {full: true, from: 1000, to: 1100, purpose: Deletion},
	} {
		t.Run(name, func(t *testing.T) {
			var stored *thing
			if c.from > 0 {
				stored = sized(c.from, "a")
			}
			backend := holding(t, stored)
			backend.full = c.full
			_, err := apply(t, things(backend), "one", Change{Object: sized(c.to, "b"), Purpose: c.purpose})
			want := map[bool]int{true: c.to, false: c.from}[c.want == nil]
			if item, _, _ := backend.Get(t.Context(), sizedKey); !errors.Is(err, c.want) || len(item.Value) != want {
				t.Errorf("got %v and %d bytes, want %v and %d", err, len(item.Value), c.want, want)
			}
		})
	}
}

func TestAKeyIsLimitedOnlyByTheRequest(t *testing.T) {
	c := things(memory.New())
	if _, err := apply(t, c, strings.Repeat("n", 300<<10), Change{Object: sized(100, "a")}); err != nil {
		t.Error(err)
	}
	_, err := apply(t, c, strings.Repeat("n", 310<<10), Change{Object: sized(100, "a")})
	if !errors.Is(err, ErrTooLarge) {
		t.Errorf("a key of which five copies fill a request gave %v", err)
	}
}

func TestUpkeepDoesNotGrowAnObjectStepByStep(t *testing.T) {
	backend := holding(t, sized(1000, "a"))
	backend.full = true
	c := things(backend)
	for size := 2000; size <= 12_000; size += 1000 {
		_, err := apply(t, c, "one", Change{Object: sized(size, "a"), Purpose: Upkeep})
		if refused := errors.Is(err, storage.ErrFull); refused != (size > 1000+8<<10) {
			t.Errorf("growing to %d bytes gave %v", size, err)
		}
	}
}

type defaultingCodec struct{ thingCodec }

func (c defaultingCodec) Decode(data []byte) (runtime.Object, error) {
	object, err := c.thingCodec.Decode(data)
	object.(*thing).Labels = map[string]string{"defaulted": strings.Repeat("x", 50)}
	return object, err
}

func TestANewDefaultDoesNotHoldUpARelease(t *testing.T) {
	backend := holding(t, &thing{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{"a", "b"}}})
	backend.full = true
	c := things(backend)
	c.kind.Codec = defaultingCodec{}
	release := func(_ context.Context, current runtime.Object) (Change, error) {
		current.(*thing).Finalizers = []string{"a"}
		return Change{Object: current, Purpose: Release}, nil
	}
	if _, err := c.Write(t.Context(), Target{Namespace: "a", Name: "one"}, release); err != nil {
		t.Fatal(err)
	}
}

func TestManagersMakeWayForAMarkAtTheBackendsLimit(t *testing.T) {
	object := sized(1000, "a")
	object.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: strings.Repeat("m", 100)}}
	backend := holding(t, object)
	stored, _, _ := backend.Get(t.Context(), sizedKey)
	backend.maxValue = len(stored.Value)
	object.DeletionTimestamp = new(metav1.Now())
	result, err := apply(t, things(backend), "one", Change{Object: object, Purpose: Deletion})
	if err != nil || result.Object.(*thing).DeletionTimestamp == nil {
		t.Fatalf("got %v, %v", result.Object, err)
	}
}
