package keyring

import (
	"context"
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/base64"
	"fmt"
	"slices"
)

// A staged cluster key lies in a keyring that the old key seals, and the old key may have leaked. So the keyring
// holds it only sealed to each live host's public key, whose private half never leaves that host's memory. Each
// host puts it in its key file, and once all have, it is adopted and seals the keyring. Until then nothing depends
// on it, so a host that was not handed it just stages another in its place.

var (
	handoverKEM  = hpke.DHKEM(ecdh.P256())
	handoverInfo = []byte("bulkhead keyring 1 handover")
)

func stagedCluster(key Key) bool { return key.Kind == Cluster && key.State == Staged }

// handOver stages a new cluster key, in place of any that is staged.
func (r *Ring) handOver(ctx context.Context, keys *Keys) (*Keys, error) {
	hosts, err := r.Hosts(ctx)
	if err != nil {
		return nil, err
	}
	key := randomKey(Cluster)
	key.Handed = map[string][]byte{}
	for _, host := range hosts {
		encoded, _ := base64.StdEncoding.DecodeString(host.PublicKey) // What is damaged is no key.
		public, err := handoverKEM.NewPublicKey(encoded)
		if err != nil {
			continue // It is Local, or the rotation waits for it.
		}
		key.Handed[host.ID], err = hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), handoverInfo, key.Secret)
		if err != nil {
			return nil, fmt.Errorf("sealing the new cluster key for %s: %w", host, err)
		}
	}
	key.Secret = nil
	return keys.move(Dropped, stagedCluster).add(key, Staged), nil
}

// receive makes the staged cluster keys durable, and returns them. missed says that one is not to be had.
func (r *Ring) receive(keys *Keys) (received []Key, missed bool, _ error) {
	if !slices.ContainsFunc(keys.contents.Keys, stagedCluster) {
		return nil, false, nil
	}
	r.filing.Lock()
	defer r.filing.Unlock()
	offered, _ := r.folder.clusterKeys(keyFileName) // If it can't be read, it is written anew.
	for _, key := range keys.Of(Cluster) {
		if key.State != Staged {
			continue
		}
		handed := key.Handed[r.link.Self.ID]
		if secret, err := hpke.Open(r.private, hpke.HKDFSHA256(), hpke.AES256GCM(), handoverInfo, handed); err == nil {
			offered = append(offered, secretKey(Cluster, secret))
		}
		i := slices.IndexFunc(offered, func(other Key) bool { return other.ID == key.ID })
		if i < 0 {
			return nil, true, nil
		}
		key.State, key.Secret, key.Handed = Adopted, offered[i].Secret, nil
		received = append(received, key)
	}
	return received, false, r.folder.keepClusterKeys(slices.Concat(received, keys.Of(Cluster)))
}

// restage replaces the cluster key that is staged in keys, unless another host has just done so.
func (r *Ring) restage(ctx context.Context, keys *Keys) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return r.update(ctx, func(now *Keys) (*Keys, error) {
		if now.digest != keys.digest {
			return now, nil
		}
		return r.handOver(ctx, now)
	})
}

// adopting adopts those of the received cluster keys that are still staged.
func (k *Keys) adopting(received []Key) *Keys {
	for _, key := range received {
		if known, _ := k.find(Cluster, key.ID); known.State == Staged {
			key.Changed = k.tick()
			k = k.with(key)
		}
	}
	return k
}
