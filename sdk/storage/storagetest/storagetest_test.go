package storagetest_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/bulkhead-project/bulkhead/sdk/internal/naivestore"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestNaiveStore(t *testing.T) {
	storagetest.Run(t, func(*testing.T) storage.Store { return naivestore.New(7) })
}
