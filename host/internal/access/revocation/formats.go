package revocation

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	fileName   = "revocations.json"
	fileFormat = 1
)

var (
	// A key holds its format, the ID and the user, so a damaged value revokes no less.
	keyForm = regexp.MustCompile(`^1/([A-Z2-7]+)/([\w-]+)$`)
	idForm  = regexp.MustCompile(`^[A-Z2-7]+$`)
)

func (l *List) folder() string { return l.options.Prefix + "/bulkhead/revoked/" }

// put draws on a full store's reserve, since whoever filled the store may be the one to shut out.
func (l *List) put(ctx context.Context, r Revocation) error {
	value, err := json.Marshal(r)
	if err == nil {
		key := l.folder() + "1/" + r.ID + "/" + base64.RawURLEncoding.EncodeToString([]byte(r.User))
		// If the comparison fails, another host has written the same.
		_, err = l.options.Store.Commit(ctx, storage.Write{Key: key, Value: value, UseReserve: true})
	}
	if err != nil {
		return fmt.Errorf("storing the revocation of %q: %w", r.User, err)
	}
	return nil
}

func (l *List) decode(item storage.Item) (r Revocation, _ error) {
	if parts := keyForm.FindStringSubmatch(strings.TrimPrefix(item.Key, l.folder())); parts != nil {
		if user, err := base64.RawURLEncoding.DecodeString(parts[2]); err == nil {
			_ = json.Unmarshal(item.Value, &r) // It adds only what people read.
			r.ID, r.User = parts[1], string(user)
			return r, nil
		}
	}
	return r, fmt.Errorf("the store's key %q is a revocation that this bulkhead can't read, so it accepts no "+
		"client certificate; run a newer bulkhead, or delete the key if none wrote it", item.Key)
}

type file struct {
	Format      int          `json:"format"`
	Revocations []Revocation `json:"revocations"`
}

// Check reports what Open would refuse in dir.
func Check(dir string) error {
	_, err := readFile(dir)
	return err
}

func readFile(dir string) (set, error) {
	path := filepath.Join(dir, fileName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return set{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the revocations: %w", err)
	}
	var held file
	err = json.Unmarshal(content, &held)
	damaged := func(r Revocation) bool { return r.User == "" || !idForm.MatchString(r.ID) }
	switch {
	case held.Format > fileFormat:
		return nil, fmt.Errorf("%s has format %d, and this bulkhead reads only up to %d; run a newer bulkhead",
			path, held.Format, fileFormat)
	case err != nil || held.Format < 1 || slices.ContainsFunc(held.Revocations, damaged):
		return nil, fmt.Errorf("%s is damaged; remove it, and it is written again from the store", path)
	}
	return setOf(held.Revocations), nil
}

func writeFile(dir string, known set) error {
	content, err := json.MarshalIndent(file{Format: fileFormat, Revocations: known.all()}, "", "  ")
	if err == nil {
		err = atomicfile.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = atomicfile.Write(filepath.Join(dir, fileName), append(content, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("keeping a copy of the revocations: %w", err)
	}
	return nil
}
