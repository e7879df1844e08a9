package shareddata_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
	"weak"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

// trackedName returns a name, and a pointer that is nil once nothing refers to that.
func trackedName(i int) (string, weak.Pointer[byte]) {
	name := strings.Repeat(strconv.Itoa(i), 100)
	return name, weak.Make(unsafe.StringData(name))
}

func TestMemoryLetsGoOfWhatIsUnused(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var names []weak.Pointer[byte]
		for i := range 3 {
			name, first := trackedName(i)
			names = append(names, first)
			testutil.OK(t, shareddata.NewMap[int](name).Put(r.Ctx, name, 1, shareddata.TTL(time.Second)))
			testutil.Must(shareddata.NewMap[int](name).Update(r.Ctx, name, increment, shareddata.KeepTTL()))
			testutil.Must(shareddata.NewCounter(name).Add(r.Ctx, 1))
			testutil.Must(shareddata.NewCounter(name).Add(r.Ctx, -1))
			tokenOf(t, r.Ctx, shareddata.NewLock(name))
		}
		runtime.GC()
		testutil.Equal(t, names[0].Value() != nil, true)
		time.Sleep(time.Second)
		synctest.Wait()
		runtime.GC()
		for _, name := range names {
			testutil.Equal(t, name.Value(), nil)
		}
	})
}
