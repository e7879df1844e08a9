package postgres_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/storage"
	"github.com/vertigo/vertigo/internal/storage/storagetest"
	"github.com/vertigo/vertigo/internal/testpostgres"
	"github.com/vertigo/vertigo/internal/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

func TestMain(m *testing.M) {
	testutil.SeedProperties()
	goleak.VerifyTestMain(m)
}

func TestConformance(t *testing.T) {
	server := testpostgres.New(t)
	storagetest.Run(t, storagetest.Config{New: func(t *testing.T) func() (storage.Backend, error) {
		url := server.Database(t)
		return func() (storage.Backend, error) {
			s, err := postgres.Open(t.Context(), url)
			if err != nil {
				return nil, err
			}
			return s.Backend(), nil
		}
	}})
}
