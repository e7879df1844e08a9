package storage_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	testutil.SeedProperties()
	goleak.VerifyTestMain(m)
}

func conform(t *testing.T, newBackend func() storage.Backend) {
	storagetest.Run(t, storagetest.Config{
		VirtualTime: true, OutlivesClose: true,
		New: func(*testing.T) func() (storage.Backend, error) {
			backend := newBackend()
			return func() (storage.Backend, error) { return backend, nil }
		},
	})
}

func TestMemoryConforms(t *testing.T) { conform(t, storage.NewMemory) }
