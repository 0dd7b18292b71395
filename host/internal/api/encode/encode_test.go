package encode

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// configMaps is a stored resource whose hub form is v1 itself. It counts its decodes.
type configMaps struct {
	resource   *catalog.Resource
	store      *store.Store
	collection *store.Collection
	backend    storage.Store
	codecs     serializer.CodecFactory
	decodes    atomic.Int64
}

func (c *configMaps) Encode(object runtime.Object) ([]byte, error) {
	return object.(*corev1.ConfigMap).Marshal()
}

func (c *configMaps) Decode(data []byte) (runtime.Object, error) {
	c.decodes.Add(1)
	object := &corev1.ConfigMap{}
	return object, object.Unmarshal(data)
}

func newConfigMaps(t *testing.T, count, size int) *configMaps {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	c := &configMaps{backend: memory.New(), codecs: serializer.NewCodecFactory(scheme)}
	c.store = store.New(store.Options{Backend: c.backend, Logger: hclog.NewNullLogger()})
	c.collection = c.store.Collection(store.Kind{Prefix: "maps", Codec: c})
	c.resource = &catalog.Resource{
		Kind:  corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		Model: &catalog.Model{UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme)},
		Stored: registry.New(c.collection, registry.Rules{NewList: func() runtime.Object {
			return &corev1.ConfigMapList{}
		}}),
	}
	for i := range count {
		c.put(t, fmt.Sprintf("map-%03d", i), strings.Repeat("é", size/2)+"<&>")
	}
	return c
}

func (c *configMaps) put(t *testing.T, name, value string) {
	create := func(context.Context, runtime.Object) (store.Change, error) {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"k": value}}
		return store.Change{Object: object}, nil
	}
	_, err := c.collection.Write(t.Context(), store.Target{Name: name}, create)
	if err != nil {
		t.Fatal(err)
	}
}

func (c *configMaps) offer(form *Form) runtime.SerializerInfo {
	offer, _ := runtime.SerializerInfoForMediaType(c.codecs.SupportedMediaTypes(), form.MediaType())
	return offer
}

// reference encodes as apimachinery's serializers do.
func (c *configMaps) reference(t *testing.T, form *Form, object runtime.Object) []byte {
	data, err := runtime.Encode(c.codecs.EncoderForVersion(c.offer(form).Serializer, corev1.SchemeGroupVersion), object)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (c *configMaps) list(memo *Memo, form *Form, limit int64) ([]byte, error) {
	listing, err := c.collection.List(store.Query{Limit: limit})
	if err != nil {
		return nil, err
	}
	response := httptest.NewRecorder()
	err = memo.List(response, httptest.NewRequest(http.MethodGet, "/", nil), form, listing)
	return response.Body.Bytes(), err
}

func (c *configMaps) forms() []*Form {
	return []*Form{NewForm(c.resource, c.resource.Kind, false), NewForm(c.resource, c.resource.Kind, true)}
}

func TestJoinedBodiesEqualTheSerializersOutput(t *testing.T) {
	for _, count := range []int{0, 1, 3, 900} {
		c := newConfigMaps(t, count, 300)
		whole, _ := c.resource.Stored.List(t.Context(), nil)
		for _, form := range c.forms() {
			got, err := c.list(NewMemo(1<<20, time.Now), form, 0)
			if err != nil || !bytes.Equal(got, c.reference(t, form, whole)) {
				t.Errorf("%d items as %s: %v\n got %q\nwant %q",
					count, form.MediaType(), err, got, c.reference(t, form, whole))
			}
		}
	}
}

func TestObjectsAndEventsEqualTheSerializersOutput(t *testing.T) {
	c := newConfigMaps(t, 1, 300)
	object, _ := c.resource.Stored.Get(t.Context(), "map-000", nil)
	for _, form := range c.forms() {
		want := c.reference(t, form, object)
		body, err := form.Body(object.DeepCopyObject())
		if got := bytes.Join(form.Response(body), nil); err != nil || !bytes.Equal(got, want) {
			t.Errorf("object: %v\n got %q\nwant %q", err, got, want)
		}
		var framed bytes.Buffer
		stream := c.offer(form).StreamSerializer
		event, _ := runtime.Encode(stream.Serializer, &metav1.WatchEvent{
			Type: "MODIFIED", Object: runtime.RawExtension{Raw: want},
		})
		_, _ = stream.NewFrameWriter(&framed).Write(event)
		got := bytes.Join(AppendEvent(nil, form.protobuf, watch.Modified, form.AppendObject(nil, body)), nil)
		if !bytes.Equal(got, framed.Bytes()) {
			t.Errorf("event:\n got %q\nwant %q", got, framed.Bytes())
		}
	}
}

func TestListLargerThanMemoAndBufferStreamsWhole(t *testing.T) {
	c, random := newConfigMaps(t, 0, 0), rand.NewChaCha8([32]byte{})
	for i := range 30 {
		noise := make([]byte, 300<<10) // Packing can't make it small.
		_, _ = random.Read(noise)
		c.put(t, fmt.Sprintf("map-%03d", i), base64.StdEncoding.EncodeToString(noise))
	}
	for _, form := range c.forms() {
		data, err := c.list(NewMemo(2<<20, time.Now), form, 25)
		if err != nil {
			t.Fatal(err)
		}
		got := &corev1.ConfigMapList{}
		if err := runtime.DecodeInto(c.codecs.UniversalDeserializer(), data, got); err != nil {
			t.Fatal(err)
		}
		want, _ := c.resource.Stored.List(t.Context(), nil)
		if !equality.Semantic.DeepEqual(got.Items, want.(*corev1.ConfigMapList).Items[:25]) || got.Continue == "" ||
			*got.RemainingItemCount != 5 {
			t.Errorf("%s: %d items, metadata %+v", form.MediaType(), len(got.Items), got.ListMeta)
		}
	}
}

func TestUnreadableItemFailsTheList(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		c := newConfigMaps(t, 12, size)
		if _, err := c.backend.Commit(t.Context(), storage.Write{Key: "/maps/zz", Value: []byte("\xff")}); err != nil {
			t.Fatal(err)
		}
		data, err := c.list(NewMemo(0, time.Now), c.forms()[0], 0)
		var broken *BrokenError
		if err == nil || !strings.Contains(err.Error(), "/maps/zz") || errors.As(err, &broken) != (len(data) > 0) {
			t.Errorf("items of %d bytes: sent %d bytes, then %v", size, len(data), err)
		}
	}
}

func TestMemoDecodesOncePerRevisionAndSurvivesALargeList(t *testing.T) {
	c := newConfigMaps(t, 50, 1000)
	form, now := c.forms()[0], time.Unix(0, 0)
	memo := NewMemo(10_000, func() time.Time { return now })
	decodesOfGet := func(want string) int {
		before := c.decodes.Load()
		item, _ := c.collection.Get(t.Context(), "", "map-049", "")
		if body, err := memo.Body(form, item); err != nil || !bytes.Contains(body, []byte(want)) {
			t.Fatalf("got %q, %v", body, err)
		}
		return int(c.decodes.Load() - before)
	}
	if first, second := decodesOfGet("é"), decodesOfGet("é"); first != 1 || second != 0 {
		t.Errorf("two gets decoded %d and %d times", first, second)
	}
	if _, err := c.list(memo, form, 0); err != nil {
		t.Fatal(err)
	}
	if memo.size > memo.budget || decodesOfGet("é") != 0 {
		t.Errorf("a large list flushed the memo or overfilled it: %d bytes", memo.size)
	}
	now = now.Add(keptFor)
	c.put(t, "map-049", "new")
	if decodesOfGet("new") != 1 || len(memo.entries) != 1 {
		t.Errorf("after a write and a long pause, the memo has %d entries", len(memo.entries))
	}
}

func TestLongListDecodesOnlyWhatChanged(t *testing.T) {
	c := newConfigMaps(t, 900, 300)
	for _, form := range c.forms() {
		memo := NewMemo(1<<20, time.Now)
		decodesOfList := func() int64 {
			before := c.decodes.Load()
			got, err := c.list(memo, form, 0)
			decodes := c.decodes.Load() - before
			whole, _ := c.resource.Stored.List(t.Context(), nil)
			if err != nil || !bytes.Equal(got, c.reference(t, form, whole)) {
				t.Fatalf("%s: the list is not the serializer's: %v", form.MediaType(), err)
			}
			return decodes
		}
		first, repeated := decodesOfList(), decodesOfList()
		c.put(t, "map-010", "shorter in "+form.MediaType())
		c.put(t, "map-700", strings.Repeat("longer in "+form.MediaType(), 50))
		if changed := decodesOfList(); first < 900 || repeated != 0 || changed != 2 {
			t.Errorf("%s: decoded %d values, then %d, then %d after two writes",
				form.MediaType(), first, repeated, changed)
		}
		c.put(t, "map-000"+hex.EncodeToString([]byte(form.MediaType())), "new")
		if added := decodesOfList(); added == 0 || added >= 900 {
			t.Errorf("%s: one more object made it decode %d values", form.MediaType(), added)
		}
	}
}
