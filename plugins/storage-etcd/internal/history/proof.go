package history

import (
	"encoding/binary"
	"hash/crc32"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// proof is one change. Noted at a later revision, it also says that nothing below the storage prefix
// changed in between. One with no key says only that.
type proof struct {
	revision int64
	key      string
	deleted  bool
	// sum is the checksum of the value that was put.
	sum uint32
}

// An encoded proof is a kind, the revision, the checksum and the key.
const (
	kindPut, kindDelete = 'p', 'd'
	proofHeadBytes      = 1 + 8 + 4
)

func proofOfEvent(event storage.Event) proof {
	return proof{revision: event.Revision, key: event.Key, deleted: event.Deleted, sum: crc32.ChecksumIEEE(event.Value)}
}

func proofOfWrite(change *pb.RequestOp, revision int64) proof {
	if put := change.GetRequestPut(); put != nil {
		return proof{revision: revision, key: string(put.Key), sum: crc32.ChecksumIEEE(put.Value)}
	}
	return proof{revision: revision, key: string(change.GetRequestDeleteRange().GetKey()), deleted: true}
}

func (p proof) encode() []byte {
	encoded := append(make([]byte, 0, proofHeadBytes+len(p.key)), kindPut)
	if p.deleted {
		encoded[0] = kindDelete
	}
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(p.revision))
	return append(binary.BigEndian.AppendUint32(encoded, p.sum), p.key...)
}

func decodeProof(encoded []byte) (proof, bool) {
	if len(encoded) < proofHeadBytes || encoded[0] != kindPut && encoded[0] != kindDelete {
		return proof{}, false
	}
	return proof{
		deleted: encoded[0] == kindDelete, revision: int64(binary.BigEndian.Uint64(encoded[1:])),
		sum: binary.BigEndian.Uint32(encoded[9:]), key: string(encoded[proofHeadBytes:]),
	}, true
}
