package sealing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// ErrRefused is in the error for a store that needs a key which is missing or wrong.
var ErrRefused = errors.New("nothing has been changed")

var errUnsure = errors.New("a KMS provider has not yet shown that it has the store's keys")

// maxFailures values that a key does not open, and none that it does, show it to be wrong. Each is a line of the log.
const maxFailures = 20

// survey finds out whether providers have the keys of the values that it is shown. One value that
// opens proves a key, so that damage to another does not pass for a wrong key.
type survey struct {
	*Sealer
	providers *Providers
	findings  map[use]*finding
	// unanswered is why some KMS provider is not being asked, or nil.
	unanswered error
	asked      bool
}

type finding struct {
	// oldest is the value that is likeliest to be there at the next start.
	oldest storage.Item
	proven bool
	// refusal is the first value's error.
	refusal  error
	failures int
}

func (s *Sealer) newSurvey(p *Providers) *survey {
	return &survey{Sealer: s, providers: p, findings: map[use]*finding{}}
}

func (v *survey) visit(ctx context.Context, item storage.Item) {
	if !stored.IsSealed(item.Value) && !strings.HasPrefix(item.Key, v.secrets) && len(v.providers.rules) == 0 {
		return
	}
	found := v.useOf(item.Key, item.Value)
	if found.Resource == "" || found.Label == "" || isKMS(found.Label) && found.KeyID == "" && isV2(item.Value) {
		return // It is no object, or is damaged.
	}
	f := v.findings[found]
	if f == nil {
		f = &finding{oldest: storage.Item{Key: item.Key, Revision: item.Revision}}
		v.findings[found] = f
	}
	// A key that is missing for one value is missing for all.
	if f.proven && item.Revision >= f.oldest.Revision || errors.Is(f.refusal, ErrMissingKey) ||
		f.failures == maxFailures {
		return
	}
	switch err := v.try(ctx, item); {
	case err == nil:
		f.proven, f.refusal, f.oldest = true, nil, storage.Item{Key: item.Key, Revision: item.Revision}
	case !f.proven && !errors.Is(err, errUnsure):
		f.refusal, f.failures = cmp.Or(f.refusal, err), f.failures+1
	}
}

// try fails with errUnsure if a KMS provider gives no verdict.
func (v *survey) try(ctx context.Context, item storage.Item) error {
	if r := v.ruleFor(v.providers, item.Key); r != nil && r.reads(item.Value) && isKMS(labelOf(item.Value)) {
		if !v.asked {
			v.asked, v.unanswered = true, v.providers.Healthy(ctx)
		}
		if v.unanswered != nil {
			return errUnsure
		}
		r.forgetFailures() // They may be from before the provider came back.
	}
	_, _, err := v.open(ctx, v.providers, item.Key, item.Value)
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.ResourceExhausted:
		v.unanswered = err
		return errUnsure
	}
	if err != nil && !errors.Is(err, ErrClosed) {
		r := v.ruleFor(v.providers, item.Key)
		if r == nil || !r.reads(item.Value) {
			return nil // A keyring's key is named after its secret, so it is the value that is damaged.
		}
		return fmt.Errorf("the value at %q is encrypted, and %w, nor others of its resource: "+
			"a wrong key has that name", item.Key, err)
	}
	return err
}

// verdict names one key that is missing or wrong.
func (v *survey) verdict() error {
	uses := slices.SortedFunc(maps.Keys(v.findings), func(a, b use) int {
		return strings.Compare(a.Resource+a.Label, b.Resource+b.Label)
	})
	for _, found := range uses {
		if refusal := v.findings[found].refusal; refusal != nil && !slices.Contains(v.providers.lost, found.Label) {
			return fmt.Errorf("%w; %w. If that key is lost for good, list %q in "+
				"encryption.lostKeys, and delete its objects", refusal, ErrRefused, found.Label)
		}
	}
	return nil
}
