package keyring

import "path/filepath"

// outdated reports whether a file holds a key that the cluster has left behind. signs says that the file is the
// one for the key in use.
func (k *Keys) outdated(filed Key, signs bool) bool {
	known, found := k.find(filed.Kind, filed.ID)
	if !found || known.State == Dropped || !signs {
		return known.State == Dropped
	}
	newest, _ := k.newest(filed.Kind)
	// A ServiceAccount key may be handed out first, and be made to sign later.
	return known.ID != newest.ID && (known.Rank > 0 || known.Kind == Authority)
}

// reportOutdated logs each outdated file that has been laid down since the files showed shown.
func (f folder) reportOutdated(shown, keys *Keys) (found bool) {
	check := func(kind Kind, path string, signs bool) {
		key, err := readPrivateKey(kind, path)
		before, _ := shown.newest(kind)
		if err != nil || !keys.outdated(key, signs) || signs && key.ID == before.ID ||
			!signs && holds(shown.Of(kind), key.ID) {
			return
		}
		if current, _ := shown.Current(kind); kind == Authority && key.ID == current.ID {
			return
		}
		found = true
		f.logger.Warn("a file was not taken, since the cluster has retired or rotated away its key; it is being "+
			"put right, so stop whatever laid it down", "file", path, "key", key.ID)
	}
	check(Authority, f.path(authorityKeyName), true)
	for _, path := range f.accountFiles() {
		check(Account, path, filepath.Base(path) == accountKeyName)
	}
	return found
}

// rejudged reads the edits that Open took again, since the copy that they were judged by may be behind the store.
// It needs syncing.
func (r *Ring) rejudged(keys, stored *Keys) (*Keys, error) {
	r.filing.Lock()
	defer r.filing.Unlock()
	opened := r.opened
	if r.opened = nil; keys != opened || r.shown == nil || r.shown.digest == keys.digest {
		return keys, nil
	}
	if joined := r.shown.join(stored); joined.digest != r.shown.digest {
		return r.folder.edits(r.shown, joined, r.options.SigningKeyFile)
	}
	return keys, nil
}
