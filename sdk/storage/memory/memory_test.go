package memory_test

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func TestSpace(t *testing.T) { storagetest.RunSpace(t, memory.New()) }

func TestConformance(t *testing.T) {
	storagetest.Run(t, func(*testing.T) storage.Store { return memory.New() })
}
