package disk

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
)

// Loss is what a cut takes of that which was not synced.
type Loss int

const (
	// Everything takes contents, creations, renames and removals.
	Everything Loss = iota
	// Contents leaves the names as they were last seen, as a file system with a journal may. A file that
	// was renamed before it was synced is then there, and empty.
	Contents
)

// Losses lists them all.
var Losses = []Loss{Everything, Contents}

// Image is what a cut leaves, by path from the top of the disk.
type Image map[string]Entry

// Entry is a file or a folder.
type Entry struct {
	Folder  bool
	mode    uint32
	content content
	syncs   int
}

// Bytes returns a file's content.
func (e Entry) Bytes() []byte { return e.content.read(make([]byte, e.content.size), 0) }

func imageOf(root *node, loss Loss) Image {
	image := Image{}
	var add func(folder *node, at string)
	add = func(folder *node, at string) {
		children := folder.syncedChildren
		if loss == Contents {
			children = folder.Children()
		}
		for name, inode := range children {
			child := inode.Operations().(*node)
			image[path.Join(at, name)] = Entry{child.IsDir(), child.mode, child.synced, child.syncs}
			add(child, path.Join(at, name))
		}
	}
	add(root, "")
	return image
}

// onto fills an empty root, with everything synced.
func (i Image) onto(root *node) func(context.Context) {
	return func(ctx context.Context) {
		nodes := map[string]*node{".": root}
		for _, at := range slices.Sorted(maps.Keys(i)) {
			entry, parent, kind := i[at], nodes[path.Dir(at)], uint32(syscall.S_IFREG)
			if entry.Folder {
				kind = syscall.S_IFDIR
			}
			nodes[at] = &node{disk: root.disk, mode: entry.mode, now: entry.content.clone(), synced: entry.content}
			parent.AddChild(path.Base(at), parent.NewPersistentInode(ctx, nodes[at], fs.StableAttr{Mode: kind}), false)
		}
		for _, made := range nodes {
			made.syncedChildren = made.Children()
		}
	}
}

// shape leaves out hidden files, which nothing reads.
func (i Image) shape(syncsPerFile int) string {
	var shape strings.Builder
	for _, at := range slices.Sorted(maps.Keys(i)) {
		if !strings.HasPrefix(path.Base(at), ".") {
			fmt.Fprintln(&shape, at, min(i[at].syncs, syncsPerFile))
		}
	}
	return shape.String()
}

// String lists the paths and their sizes.
func (i Image) String() string {
	var list strings.Builder
	for _, at := range slices.Sorted(maps.Keys(i)) {
		if i[at].Folder {
			fmt.Fprintf(&list, "%s/\n", at)
		} else {
			fmt.Fprintf(&list, "%s, %d bytes\n", at, i[at].content.size)
		}
	}
	return list.String()
}
