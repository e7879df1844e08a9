package quota_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/entity/quota"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAFullInboxTakesMoreOnlyFromASenderThatEmptiesOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, at := storage.NewMemory(), records.At("wallet", "key")
		var writes []storage.Write
		for i := range quota.MaxInbox - 1 {
			writes = append(writes, storage.Put(at.Inbox(fmt.Sprint(i)), nil))
		}
		testutil.Must(backend.Commit(t.Context(), append(writes, storage.Put(at.Stuck(true, "parked"), nil))))
		var limiter quota.Limiter
		take := func(empties bool) bool { return testutil.Must(limiter.Take(t.Context(), backend, at, empties)) }
		taken := 0
		for taken < 1000 && take(false) {
			taken++
		}
		testutil.Equal(t, taken, 256)
		testutil.Equal(t, take(true), true)

		testutil.Must(backend.Commit(t.Context(), []storage.Write{storage.Delete(at.Stuck(true, "parked"))}))
		time.Sleep(time.Second)
		testutil.Equal(t, take(false), true)
	})
}
