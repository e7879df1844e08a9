package jetstore_test

import (
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
)

func TestConformanceOnALoneServer(t *testing.T)  { conform(t, 1) }
func TestConformanceOnThreeServers(t *testing.T) { conform(t, 3) }

func conform(t *testing.T, replicas int) {
	t.Parallel()
	servers := startServers(t, replicas)
	storagetest.Run(t, storagetest.Config{New: func(t *testing.T) func() (storage.Backend, error) {
		s, opened := newStore(t, connect(t, servers[0].URL()), replicas), 0
		return func() (storage.Backend, error) {
			opened++
			return s.openOn(connect(t, servers[opened%replicas].URL())), nil
		}
	}})
}
