// Package store keeps API objects in a storage plugin, under kube-apiserver's keys. It owns the one
// write loop and the resourceVersion rules of get, list and watch. What makes an object valid is
// its callers' business.
package store

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/cachefallback"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Options configures a Store.
type Options struct {
	Backend storage.Store
	// Prefix begins every key, as in "/registry".
	Prefix string
	// Sealer is nil where no value is sealed.
	Sealer *sealing.Sealer
	Logger hclog.Logger
}

// Store is all the objects under one key prefix.
type Store struct {
	backend *cachefallback.Store
	prefix  string
	sealer  *sealing.Sealer
	logger  hclog.Logger

	collections    atomic.Uint64
	attributesMemo *attributesMemo
}

// New returns a store. It does no I/O.
func New(options Options) *Store {
	return &Store{
		backend: cachefallback.New(options.Backend), prefix: strings.TrimSuffix(options.Prefix, "/") + "/",
		sealer: options.Sealer, logger: options.Logger,
		attributesMemo: &attributesMemo{budget: attributesBudget, entries: map[string]*remembered{}},
	}
}

// Reads returns the layer that chooses between storage and a cache, so that it can be given one.
func (s *Store) Reads() *cachefallback.Store { return s.backend }

// Codec translates between an object's hub form and its stored bytes.
type Codec interface {
	Encode(object runtime.Object) ([]byte, error)
	// Decode applies defaults. The object shares no memory that the caller could modify with data.
	Decode(data []byte) (runtime.Object, error)
}

// Kind says how one kind is stored.
type Kind struct {
	Resource schema.GroupResource
	// Prefix is the kind's place below the store's prefix, as in "services/specs".
	Prefix     string
	Namespaced bool
	Codec      Codec
	// TTL, if positive, removes an object that long after its last write.
	TTL time.Duration
	// OnRead, if set, completes every object on its way to a client.
	OnRead func(runtime.Object)
	// Attrs is nil where only the name, the namespace and labels can be selected.
	Attrs AttrFunc
	// Indexed says where fields of Attrs lie in stored values. Decoding must leave them as they are.
	Indexed map[string]cache.Path
	// DefaultsLabels marks a kind whose decoding can add labels, so that stored bytes don't decide a selector.
	DefaultsLabels bool
}

// Collection is the stored objects of one kind.
type Collection struct {
	kind    Kind
	backend *cachefallback.Store
	// prefix ends with a slash, so that "pods" does not cover "podtemplates".
	prefix string
	feed   *watch.Feed
	// uncached is the feed of the watches that bypass the cache.
	uncached *watch.Feed
	// upkept maps a UID to the size that the object had when Upkeep first made it grow.
	upkept *lru.Cache

	sealer *sealing.Sealer
	// id stands for the collection in attributesMemo.
	id             uint64
	attributesMemo *attributesMemo
}

// Collection returns the objects of kind. Call it once for each kind: its watchers share a feed.
func (s *Store) Collection(kind Kind) *Collection {
	c := &Collection{kind: kind, backend: s.backend, prefix: s.prefix + strings.Trim(kind.Prefix, "/") + "/"}
	c.sealer, c.id, c.attributesMemo = s.sealer, s.collections.Add(1), s.attributesMemo
	c.upkept = lru.New(upkeptObjects)
	c.feed = watch.NewFeed(watch.Options{
		Source:   cachefallback.Source{Store: s.backend, Resource: c.prefix},
		History:  cachefallback.Source{Store: s.backend, Resource: c.prefix, History: true},
		Span:     storage.Prefix(c.prefix),
		Describe: c.describe,
		Logger:   s.logger.With("resource", kind.Resource.String()),
	})
	uncached := c.feed.Options
	uncached.Source, uncached.History = s.backend, s.backend
	c.uncached = watch.NewFeed(uncached)
	return c
}

// Kind returns how the collection is stored.
func (c *Collection) Kind() Kind { return c.kind }

// KeyPrefix begins every key of the collection, and ends with a slash.
func (c *Collection) KeyPrefix() string { return c.prefix }

// scope is the prefix of the keys in namespace, or of all keys if that is empty.
func (c *Collection) scope(namespace string) string {
	if !c.kind.Namespaced || namespace == "" {
		return c.prefix
	}
	return c.prefix + namespace + "/"
}

// key refuses any name that could reach outside its own place in the key space.
func (c *Collection) key(namespace, name string) (string, error) {
	if c.kind.Namespaced && namespace == "" {
		return "", apierrors.NewBadRequest("Namespace parameter required.")
	}
	if c.kind.Namespaced && strings.Contains(namespace, "/") {
		return "", apierrors.NewBadRequest(fmt.Sprintf("Namespace parameter invalid: %q: may not contain '/'",
			namespace))
	}
	if name == "" {
		return "", apierrors.NewBadRequest("Name parameter required.")
	}
	if problems := content.IsPathSegmentName(name); len(problems) > 0 {
		message := fmt.Sprintf("Name parameter invalid: %q: %s", name, strings.Join(problems, ";"))
		return "", apierrors.NewBadRequest(message)
	}
	return c.scope(namespace) + name, nil
}

// DecodeOpened is Decode for an item that has been opened.
func (c *Collection) DecodeOpened(item Opened) (runtime.Object, error) {
	object, err := c.decodeStored(item)
	if err == nil && c.kind.OnRead != nil {
		c.kind.OnRead(object)
	}
	return object, err
}

func (c *Collection) decodeStored(item Opened) (runtime.Object, error) {
	object, err := c.kind.Codec.Decode(item.Value)
	if runtime.IsMissingKind(err) || runtime.IsMissingVersion(err) {
		// Those errors quote the whole value, which may be a Secret's.
		err = errors.New("it lacks a kind or an apiVersion")
	}
	if _, blameless := errors.AsType[*ConversionError](err); blameless {
		return nil, err
	}
	if err != nil {
		return nil, &UnreadableError{Key: item.Key, Revision: item.Revision, Cause: err}
	}
	return object, stamp(object, storage.Item(item))
}

// stamp gives a decoded object its item's revision.
func stamp(object runtime.Object, item storage.Item) error {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return &UnreadableError{Key: item.Key, Revision: item.Revision, Cause: err}
	}
	metadata.SetResourceVersion(formatRevision(item.Revision))
	return nil
}

// encode strips what storage knows better than the value does.
func (c *Collection) encode(object runtime.Object) ([]byte, error) {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return nil, err
	}
	version := metadata.GetResourceVersion()
	defer metadata.SetResourceVersion(version)
	metadata.SetResourceVersion("")
	metadata.SetSelfLink("")
	return c.kind.Codec.Encode(object)
}

func formatRevision(revision int64) string {
	if revision == 0 {
		return ""
	}
	return strconv.FormatInt(revision, 10)
}
