package encode

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"sync"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// run is some neighbours in a list, encoded, joined and packed. A long list is remembered as runs,
// which take a small share of their bodies' memory and are sent without being compressed again.
//
// A run is sent only if each member has the version that the list has just read. Remembering whole
// responses would be simpler, but one write would void them, and a busy resource would never have one.
type run struct {
	part    respond.Part
	members []member
}

type member struct {
	version
	// start and end place the body in the unpacked run.
	start, end uint32
}

func (r *run) footprint() int {
	const memberBytes = 24
	if r == nil {
		return 0
	}
	return r.part.Footprint() + memberBytes*len(r.members)
}

// wanted is a run that a list needs.
type wanted struct {
	form    *Form
	entries []store.Entry
	members []member
	key     memoKey
	// earlier, if set, has the same keys, and perhaps other values.
	earlier *run
}

var digestSeed = maphash.MakeSeed()

func (m *Memo) want(form *Form, entries []store.Entry) *wanted {
	w := &wanted{form: form, entries: entries, members: make([]member, len(entries))}
	var keys maphash.Hash
	keys.SetSeed(digestSeed)
	for i, entry := range entries {
		w.members[i].version = versionOf(entry)
		var length [4]byte
		binary.BigEndian.PutUint32(length[:], uint32(len(entry.Key)))
		_, _ = keys.Write(length[:]) // A hash takes every write.
		_, _ = keys.WriteString(entry.Key)
	}
	w.key = memoKey{members: keys.Sum64(), form: form}
	if known := m.use(w.key); known != nil && len(known.run.members) == len(entries) {
		w.earlier = known.run
	}
	return w
}

func (w *wanted) unchanged(i int) bool {
	return w.earlier != nil && w.earlier.members[i].version == w.members[i].version
}

func (w *wanted) remembered() bool {
	for i := range w.members {
		if !w.unchanged(i) {
			return false
		}
	}
	return true
}

func (w *wanted) stretch(part respond.Part, shared bool) stretch {
	return stretch{Part: part, shared: shared, firstKey: w.entries[0].Key, count: len(w.entries)}
}

var scratches = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// build encodes only the values that the earlier run lacks.
func (m *Memo) build(w *wanted, fill filler) (stretch, error) {
	// This may wait, so it comes before the buffers are borrowed.
	bodies, err := m.gather(w.form, w.entries, w.unchanged, fill)
	if err != nil {
		return stretch{}, err
	}
	joined, scratch := scratches.Get().(*bytes.Buffer), scratches.Get().(*bytes.Buffer)
	defer scratches.Put(joined)
	defer scratches.Put(scratch)
	joined.Reset()
	var (
		earlier []byte
		latest  int64
	)
	if w.earlier != nil {
		if earlier, err = w.earlier.part.Unpack(scratch); err != nil {
			return stretch{}, err
		}
	}
	for i, entry := range w.entries {
		body := bodies[i]
		if w.unchanged(i) {
			body = earlier[w.earlier.members[i].start:w.earlier.members[i].end]
		}
		if body == nil {
			if body, err = w.form.entryBody(entry); err != nil {
				return stretch{}, err
			}
		}
		joined.Write(w.form.appendItemHead(joined.AvailableBuffer(), i, len(body)))
		joined.Write(body)
		w.members[i].start, w.members[i].end = uint32(joined.Len()-len(body)), uint32(joined.Len())
		latest = max(latest, entry.Revision)
	}
	built := &run{part: respond.Pack(joined.Bytes()), members: w.members}
	shared := m.keep(&memoEntry{memoKey: w.key, version: version{revision: latest}, run: built}, protectedFor)
	return w.stretch(built.part, shared), nil
}

// filler gives entries the values that were omitted.
type filler func([]*store.Entry) error

// gather returns the bodies that the memo has, and fills the other entries. It skips those at hand.
func (m *Memo) gather(form *Form, entries []store.Entry, atHand func(int) bool, fill filler) ([][]byte, error) {
	bodies := make([][]byte, len(entries))
	var unknown []*store.Entry
	for i, entry := range entries {
		if atHand(i) {
			continue
		}
		bodies[i] = m.find(memoKey{key: entry.Key, form: form}, versionOf(entry))
		if bodies[i] == nil {
			unknown = append(unknown, &entries[i])
		}
	}
	return bodies, fill(unknown)
}

// appendItemHead appends what precedes a body of that size, at that position in a stretch of items.
func (f *Form) appendItemHead(data []byte, position, size int) []byte {
	switch {
	case f.protobuf:
		return stored.AppendFieldHead(data, listItem, size)
	case position > 0:
		return append(data, ',')
	}
	return data
}
