package jetstore_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// awaitCopies waits until three servers have all of the stream.
func (s *store) awaitCopies() {
	s.t.Helper()
	eventually(s.t, func(ctx context.Context) error {
		info, err := s.Info(ctx)
		if err != nil {
			return err
		}
		copies := 1
		for _, replica := range info.Cluster.Replicas {
			if replica.Current && !replica.Offline {
				copies++
			}
		}
		if copies != 3 || len(info.Cluster.Replicas) != 2 {
			return fmt.Errorf("%d of the stream's %d servers have it", copies, len(info.Cluster.Replicas)+1)
		}
		return nil
	})
}

func commitEventually(t *testing.T, b storage.Backend, id string) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		return testutil.Err(b.Commit(ctx, []storage.Write{put(id, id)}))
	})
}

func TestServerWithEmptyDirectoryTakesItsOldPlace(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	replaced := servers[0]
	s := newStore(t, connect(t, servers[2].URL()), 3)
	b := s.open()
	commitEventually(t, b, "before")
	oldName := serverName(t, replaced)

	testutil.OK(t, replaced.Close())
	commitEventually(t, b, "without")
	replaced.dir = t.TempDir()
	replaced.start()
	t.Cleanup(func() { testutil.OK(t, replaced.Close()) }) // before its directory goes
	testutil.Equal(t, serverName(t, replaced) == oldName, false)
	s.awaitCopies()

	testutil.OK(t, servers[1].Close())
	commitEventually(t, b, "after")
	fresh := s.openOn(connect(t, replaced.URL()))
	for _, id := range []string{"before", "without", "after"} {
		testutil.Equal(t, string(get(fresh, key(id)).Value), id)
	}
}

func serverName(t *testing.T, s *server) string {
	conn := connect(t, s.URL())
	defer conn.Close()
	return conn.ConnectedServerName()
}
