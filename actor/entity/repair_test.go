package entity_test

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func (f *fixture) versionOf(key string) uint64 {
	return testutil.Must(f.disk.Backend.Get(f.Ctx, []storage.Key{records.At("journal", key).Entity()}))[0].Version
}

func TestAnOperatorReplacesAStateThatStillHasItsVersionAndFits(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var c follower
		f.serve(nil, byLine.Maintain(), c.feed(nil))
		f.put("a", "g:1")
		w, version := f.watch("a"), f.versionOf("a")
		for _, misfit := range []string{``, `{`, `[]`, `{"Lines": 1}`, `{"Linez": ["x"]}`, `{} {}`, ` null`} {
			if err := repair.Replace(f.Ctx, "journal", "a", []byte(misfit), version); !errors.Is(err, repair.ErrMisfit) {
				t.Errorf("%q gives %v", misfit, err)
			}
		}
		state := []byte(`{"Lines": ["h:1"]}`)
		testutil.OK(t, repair.Replace(f.Ctx, "journal", "a", state, version))
		testutil.Is(t, repair.Replace(f.Ctx, "journal", "a", state, version), repair.ErrStale)
		f.expect("a", "h:1")
		w.expect(t, "g:1", "h:1")
		c.expect(t, "a", "g:1", "h:1")
		testutil.Are(t, f.list("g"))
		testutil.Are(t, f.list("h"), "a")

		f.disk.overwrite(records.At("journal", "damaged").Entity(), "\xff")
		testutil.OK(t, repair.Replace(f.Ctx, "journal", "damaged", state, f.versionOf("damaged")))
		f.expect("damaged", "h:1")
		testutil.Are(t, f.list("h"), "a", "damaged")
	})
}

func TestAnOperatorSeesAMessageAsJSON(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		pauses := entity.NewKind[*durationpb.Duration]("pause")
		f.Deploy(func(ctx *vertigo.Context) error { return pauses.Host(ctx) })
		testutil.Is(t, repair.Replace(f.Ctx, "pause", "a", []byte(`{"x": 1}`), 0), repair.ErrMisfit)
		testutil.OK(t, repair.Replace(f.Ctx, "pause", "a", []byte(`"3s"`), 0))
		testutil.Equal(t, strings.TrimSpace(string(testutil.Must(repair.StateJSON(f.Ctx, "pause", "a")))), `"3s"`)
		state, _, err := pauses.Get(f.Ctx, "a")
		testutil.OK(t, err)
		testutil.Equal(t, state.GetSeconds(), 3)
	})
}
