package sealing

import (
	"bytes"
	"context"
	"crypto/aes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// failurePause is how long a KMS provider's failure to open a data key stands. Without it, each value
// under that key would wait for a provider that is down.
const failurePause = time.Second

// rule is the providers of one resource, or of one wildcard.
type rule struct {
	// heads begin the values that it reads. An empty one stands for those in the clear.
	heads       []string
	writesWith  string
	transformer value.Transformer

	mu sync.Mutex
	// failures holds the recent ones, by the sealed data key.
	failures map[string]failure
}

type failure struct {
	cause error
	at    time.Time
}

func (r *rule) add(heads []string) {
	r.heads = append(r.heads, heads...)
	r.writesWith = labelOf([]byte(r.heads[0]))
}

func (r *rule) headOf(data []byte) int {
	return slices.IndexFunc(r.heads, func(head string) bool {
		if head == "" {
			return !stored.IsSealed(data)
		}
		return len(data) >= len(head) && string(data[:len(head)]) == head
	})
}

func (r *rule) reads(data []byte) bool { return r.headOf(data) >= 0 }

func (r *rule) seal(ctx context.Context, key string, data []byte) ([]byte, error) {
	sealed, err := r.transformer.TransformToStorage(ctx, data, value.DefaultContext(key))
	if err != nil {
		return nil, fmt.Errorf("%w can't seal %q with key %q; see /readyz/kms-providers: %w",
			ErrClosed, key, r.writesWith, err)
	}
	return sealed, nil
}

func (r *rule) open(ctx context.Context, key string, data []byte) ([]byte, bool, error) {
	head := r.heads[r.headOf(data)]
	if strings.HasPrefix(head, stored.SealedMark+"kms:") {
		return r.openWithKMS(ctx, key, data)
	}
	chained := strings.HasPrefix(head, stored.SealedMark+"aescbc:")
	if chained && len(data)-len(head) <= aes.BlockSize {
		return nil, false, doesNotOpen(data) // The transformer would panic.
	}
	opened, stale, err := r.transformer.TransformFromStorage(ctx, data, value.DefaultContext(key))
	// aescbc checks only its padding, which one wrong key in 256 gets right.
	if err != nil || chained && !stored.IsProtobuf(opened) && !bytes.HasPrefix(opened, []byte(`{"`)) {
		return nil, false, doesNotOpen(data)
	}
	return opened, stale, nil
}

func (r *rule) openWithKMS(ctx context.Context, key string, data []byte) ([]byte, bool, error) {
	err := r.recentFailure(data)
	if err == nil {
		var (
			opened []byte
			stale  bool
		)
		if opened, stale, err = r.transformer.TransformFromStorage(ctx, data, value.DefaultContext(key)); err == nil {
			return opened, stale, nil
		}
		envelope := envelopeOf(data)
		// The cipher's error has no type. Behind another text, it is the provider's own.
		if envelope == nil && isV2(data) ||
			err.Error() == "cipher: message authentication failed" {
			return nil, false, doesNotOpen(data)
		}
		if _, called := status.FromError(err); !called {
			err = fmt.Errorf("its provider is not ready (%w); see /readyz/kms-providers", err)
		} else if ctx.Err() == nil {
			r.noteFailure(envelope.GetEncryptedDEKSource(), err)
		}
	}
	return nil, false, fmt.Errorf("%w can't open the value at %q with key %q: %w", ErrClosed, key, labelOf(data), err)
}

func (r *rule) recentFailure(data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for dataKey, failed := range r.failures {
		if time.Since(failed.at) > failurePause {
			delete(r.failures, dataKey)
		}
	}
	if len(r.failures) == 0 {
		return nil
	}
	return r.failures[string(envelopeOf(data).GetEncryptedDEKSource())].cause
}

func (r *rule) forgetFailures() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.failures)
}

func (r *rule) noteFailure(dataKey []byte, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures == nil {
		r.failures = map[string]failure{}
	}
	r.failures[string(dataKey)] = failure{cause, time.Now()}
}
