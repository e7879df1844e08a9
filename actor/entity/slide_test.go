package entity_test

import (
	"testing"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAWindowSlidesAfterARollBack(t *testing.T) {
	type (
		older struct{ Recent []order }
		newer struct{ Recent []orderWithTip }
	)
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		runVersion(t, open(), func(v *version[newer]) {
			testutil.Must(v.put.Request(v.Ctx, "a", newer{[]orderWithTip{{1, 10}, {2, 20}, {3, 30}}}))
		})
		runVersion(t, open(), func(v *version[older]) {
			testutil.Must(v.put.Request(v.Ctx, "a", older{[]order{{2}, {3}, {4}}}))
			testutil.Must(v.put.Request(v.Ctx, "a", older{[]order{{3}, {4}, {5}}}))
			err := testutil.Err(v.put.Request(v.Ctx, "a", older{[]order{{7}, {4}, {5}}}))
			testutil.Is(t, err, entity.ErrSchema)
			testutil.Says(t, err, `".Recent[].Tip"`, "run the version that has it")
		})
		runVersion(t, open(), func(v *version[newer]) {
			testutil.Are(t, testutil.Must(v.read("a")).Recent, orderWithTip{3, 30}, orderWithTip{4, 0}, orderWithTip{5, 0})
		})
	})
}
