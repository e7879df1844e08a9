package entity_test

import (
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// Versions of one type, with names that differ only in case.
type (
	labelled struct {
		ID string `json:",omitempty"`
	}
	labelledTwice struct {
		ID   string `json:",omitempty"`
		Twin string `json:"Id"`
	}
	labelledBefore struct {
		ID string `json:"Id"`
	}
)

func TestAnAddedFieldThatDiffersOnlyInCaseSurvivesARollBack(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		stored := map[string]labelledTwice{"both": {"first", "second"}, "omitted": {"", "second"}, "zero": {"first", ""}}
		runVersion(t, open(), func(v *version[labelledTwice]) {
			for key, state := range stored {
				testutil.Must(v.put.Request(v.Ctx, key, state))
			}
		})
		runVersion(t, open(), func(v *version[labelled]) {
			for key, state := range stored {
				testutil.Equal(t, testutil.Must(v.read(key)).ID, state.ID)
				testutil.Must(v.put.Request(v.Ctx, key, labelled{"changed"}))
			}
		})
		runVersion(t, open(), func(v *version[labelledTwice]) {
			for key, state := range stored {
				testutil.Equal(t, testutil.Must(v.read(key)), labelledTwice{"changed", state.Twin})
			}
		})
	})
}

func TestAFieldMayBeRenamedInCase(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		runVersion(t, open(), func(v *version[labelledBefore]) { testutil.Must(v.put.Request(v.Ctx, "a", labelledBefore{"first"})) })
		runVersion(t, open(), func(v *version[labelled]) { testutil.Equal(t, testutil.Must(v.read("a")).ID, "first") })
	})
}

func TestCaseMixesUpNoFieldsOfABodyOrAReply(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		runVersion(t, open(), func(v *version[labelled]) {
			newer := entity.NewMethod[labelledTwice, labelled](v.kind, "put")
			testutil.Equal(t, testutil.Must(newer.Request(v.Ctx, "a", labelledTwice{"first", ""}, entity.ID("x"))).ID, "first")
			testutil.Equal(t, testutil.Must(v.put.Request(v.Ctx, "a", labelled{"first"}, entity.ID("x"))).ID, "first")
			failsWith(t, testutil.Err(newer.Request(v.Ctx, "a", labelledTwice{"first", "second"})), eventbus.ErrType, false)
			testutil.OK(t, newer.Send(v.Ctx, "b", labelledTwice{"", "second"}))
			time.Sleep(time.Minute)
			testutil.Equal(t, v.turns, 1)
		})
		runVersion(t, open(), func(v *version[labelledTwice]) {
			testutil.Must(v.put.Request(v.Ctx, "c", labelledTwice{"first", "second"}))
			older := entity.NewMethod[struct{}, labelled](v.kind, "get")
			testutil.Equal(t, testutil.Must(older.Request(v.Ctx, "c", struct{}{})).ID, "first")
		})
	})
}
