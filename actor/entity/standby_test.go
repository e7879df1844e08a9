package entity_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestASecondProcessStandsByAndWarnsOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j, backend := durableJournals, storage.NewMemory()
		start := func() *testutil.Runtime {
			r := testutil.New(t, vertigo.WithStore(storage.AsStore(storetest.Shared(backend))))
			r.Deploy(j.host(nil))
			return r
		}
		first, second := start(), start()
		defer func() { testutil.OK(t, second.Close(context.Background())) }()
		testutil.Must(j.add.Request(first.Ctx, "a", "first"))
		failsWith(t, testutil.Err(j.add.Request(second.Ctx, "a", "too early")), eventbus.ErrTimeout, false)
		testutil.Equal(t, strings.Count(second.Log(), "cannot reach"), 1)

		testutil.OK(t, first.Close(context.Background()))
		testutil.Equal(t, testutil.Must(j.read.Request(second.Ctx, "a", struct{}{})), "first")
	})
}
