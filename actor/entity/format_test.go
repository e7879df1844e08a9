package entity_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

// formatFile has a record on each line, as version 1 stored them, and shapesFile one that a store may lack.
// They never change.
const (
	formatFile = "testdata/format1.txt"
	shapesFile = "testdata/shapes1.txt"
)

type diary struct{ Lines []string }

var (
	diaries    = entity.NewKind[diary]("diary")
	writeLine  = entity.NewMethod[string, int](diaries, "write")
	writeLater = entity.NewMethod[string, int](diaries, "later")
	readLines  = entity.NewMethod[struct{}, []string](diaries, "read")
	longLine   = strings.Repeat("long ", 20)
)

func hostDiaries(refuses bool) func(*vertigo.Context) error {
	return func(ctx *vertigo.Context) error {
		return diaries.Host(ctx, entity.Schema(3, func(int, []byte) (diary, error) { return diary{}, errors.ErrUnsupported }),
			writeLine.Handle(func(t *entity.Turn[diary], line string) (int, error) {
				switch {
				case refuses && line == "parked":
					return 0, &eventbus.Failure{Code: 400, Message: "no"}
				case refuses && line == "failing":
					return 0, errors.New("not yet")
				}
				t.State.Lines = append(t.State.Lines, line+t.Header("Mark"))
				return len(t.State.Lines), nil
			}),
			writeLater.Handle(func(t *entity.Turn[diary], line string) (int, error) {
				at := time.Now().Add(time.Hour)
				if line == "parked" {
					at = time.Now()
				}
				return 0, writeLine.Remind(t, line[:4], at, line)
			}),
			readLines.View(func(t *entity.Turn[diary], _ struct{}) ([]string, error) { return t.State.Lines, nil }))
	}
}

func TestTheRecordsAreThoseOfFormat1(t *testing.T) {
	kept := store.Memory()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Deploy(hostDiaries(true))
		testutil.Must(writeLine.Request(r.Ctx, "ada", "first", entity.ID("one")))
		for _, line := range []string{"short", longLine, "parked"} {
			testutil.Must(writeLater.Request(r.Ctx, "ada", line))
		}
		for _, line := range []string{"parked", "failing", "behind"} {
			testutil.OK(t, writeLine.Send(r.Ctx, "b\xff", line, entity.ID(line), eventbus.Header("Mark", "!")))
		}
		synctest.Wait()

		lease := testutil.Must(storeclient.Of(r.Ctx, (*core.Context)(r.Ctx).Runtime())).Lease().ID[:8] // the random part of a stamp
		got := strings.ReplaceAll(dumpRecords(kept.Backend()), lease, "LEASE-ID")
		ofEntities := func(dump string) []string {
			lines := slices.DeleteFunc(slices.Collect(strings.Lines(dump)), func(line string) bool { return line[0] == 'm' || line[0] == 'w' })
			return slices.Sorted(slices.Values(lines))
		}
		want := string(testutil.Must(os.ReadFile(formatFile))) + string(testutil.Must(os.ReadFile(shapesFile)))
		testutil.Are(t, ofEntities(got), ofEntities(want)...)
	}, vertigo.WithStore(kept))
}

func dumpRecords(backend storage.Backend) string {
	return testutil.Must(storetest.Dump(context.Background(), backend))
}

// loadRecords undoes dumpRecords.
func loadRecords(t *testing.T, file string) store.Store {
	kept := store.Memory()
	testutil.OK(t, storetest.Load(t.Context(), kept.Backend(), string(testutil.Must(os.ReadFile(file)))))
	return kept
}

func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	kept := loadRecords(t, formatFile)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Deploy(hostDiaries(false))
		testutil.Equal(t, testutil.Must(writeLine.Request(r.Ctx, "ada", "first", entity.ID("one"))), 1)
		time.Sleep(2 * time.Hour)
		for d, err := range diaries.Stuck(r.Ctx) {
			testutil.OK(t, err)
			testutil.Says(t, d.Err, "no (code 400)")
			testutil.OK(t, d.Retry(r.Ctx))
		}
		synctest.Wait()
		testutil.Are(t, testutil.Must(readLines.Request(r.Ctx, "ada", struct{}{})), "first", "short", longLine, "parked")
		testutil.Are(t, testutil.Must(readLines.Request(r.Ctx, "b\xff", struct{}{})), "failing!", "behind!", "parked!")
	}, vertigo.WithStore(kept))
}
