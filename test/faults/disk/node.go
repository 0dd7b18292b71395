package disk

import (
	"context"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// node is a file or a folder. go-fuse keeps the folders' present entries, and the kernel the locks.
type node struct {
	fs.Inode
	disk *Disk

	// The disk's mutex guards these.
	mode           uint32
	now, synced    content
	syncedChildren map[string]*fs.Inode
	// syncs counts those of a file.
	syncs int
}

// go-fuse finds these by assertion, and would take a wrong signature for a missing method.
var _ interface {
	fs.NodeAllocater
	fs.NodeCreater
	fs.NodeFlusher
	fs.NodeFsyncer
	fs.NodeGetattrer
	fs.NodeLinker
	fs.NodeMkdirer
	fs.NodeOpener
	fs.NodeReader
	fs.NodeRenamer
	fs.NodeRmdirer
	fs.NodeSetattrer
	fs.NodeStatfser
	fs.NodeWriter
} = (*node)(nil)

func (n *node) lock() (unlock func()) {
	n.disk.mu.Lock()
	return n.disk.mu.Unlock
}

func (n *node) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno {
	time.Sleep(syncTime)
	defer n.lock()()
	if ignored := n.disk.ignored; ignored != nil && ignored(n.Path(n.Root())) {
		return 0
	}
	n.disk.record()
	if n.IsDir() {
		n.syncedChildren = n.Children()
	} else {
		n.synced = n.now.clone()
		n.syncs++
	}
	n.disk.record()
	return 0
}

func (n *node) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	n.describe(&out.Attr)
	return 0
}

func (n *node) describe(out *fuse.Attr) {
	out.Mode, out.Size, out.Nlink = n.mode, uint64(n.now.size), 1
}

func (n *node) Setattr(_ context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	if size, given := in.GetSize(); given {
		n.now.resize(int64(size))
	}
	if mode, given := in.GetMode(); given {
		n.mode = mode
	}
	n.describe(&out.Attr)
	return 0
}

func (n *node) newChild(ctx context.Context, kind, mode uint32, out *fuse.EntryOut) *fs.Inode {
	child := &node{disk: n.disk, mode: mode & 0o7777}
	child.describe(&out.Attr)
	return n.NewPersistentInode(ctx, child, fs.StableAttr{Mode: kind})
}

func (n *node) Mkdir(ctx context.Context, _ string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.newChild(ctx, syscall.S_IFDIR, mode, out), 0
}

func (n *node) Create(
	ctx context.Context, _ string, _, mode uint32, out *fuse.EntryOut,
) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	return n.newChild(ctx, syscall.S_IFREG, mode, out), nil, fuse.FOPEN_KEEP_CACHE, 0
}

func (n *node) Link(_ context.Context, to fs.InodeEmbedder, _ string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.lock()()
	to.(*node).describe(&out.Attr)
	return to.EmbeddedInode(), 0
}

func (n *node) Rmdir(_ context.Context, name string) syscall.Errno {
	if child := n.GetChild(name); child != nil && len(child.Children()) > 0 {
		return syscall.ENOTEMPTY
	}
	return 0
}

func (*node) Rename(ctx context.Context, _ string, to fs.InodeEmbedder, name string, _ uint32) syscall.Errno {
	return to.(*node).Rmdir(ctx, name)
}

func (*node) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_KEEP_CACHE, 0
}

// Flush has the kernel stop asking. A child of the test would ask as it closes what it inherited,
// while the thread that forked it keeps the Go runtime from answering.
func (*node) Flush(context.Context, fs.FileHandle) syscall.Errno { return syscall.ENOSYS }

func (n *node) Read(_ context.Context, _ fs.FileHandle, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	unlock := n.lock()
	into = n.now.read(into, offset)
	unlock()
	n.disk.awaitRead(len(into))
	return fuse.ReadResultData(into), 0
}

func (n *node) Write(_ context.Context, _ fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	defer n.lock()()
	n.now.write(data, offset)
	return uint32(len(data)), 0
}

func (n *node) Allocate(_ context.Context, _ fs.FileHandle, offset, size uint64, mode uint32) syscall.Errno {
	if mode != 0 {
		return syscall.ENOTSUP
	}
	defer n.lock()()
	n.now.resize(max(n.now.size, int64(offset+size)))
	return 0
}

func (*node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	const blocks = 64 << 30 / pageBytes
	*out = fuse.StatfsOut{Blocks: blocks, Bfree: blocks, Bavail: blocks, Bsize: pageBytes, Frsize: pageBytes, NameLen: 255}
	return 0
}
