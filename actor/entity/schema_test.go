package entity_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

// runThroughStore has a turn store a state, and returns what a later host finds.
func runThroughStore[S any](f *fixture, name string, state S) S {
	kind := entity.NewKind[S](name)
	swap := entity.NewMethod[S, S](kind, "swap")
	var found S
	for range 2 {
		d := f.Deploy(func(ctx *vertigo.Context) error {
			return kind.Host(ctx, swap.Handle(func(turn *entity.Turn[S], next S) (last S, _ error) {
				last, *turn.State = *turn.State, next
				return last, nil
			}))
		})
		found = testutil.Must(swap.Request(f.Ctx, "a", state))
		f.undeploy(d)
	}
	return found
}

func TestAStateMayBeAMessageOrHaveItsOwnMarshaller(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		testutil.Equal(t, runThroughStore(f, "time", time.Now()).Equal(time.Now()), true)
		testutil.Equal(t, runThroughStore(f, "map", map[string]int{"x": 1})["x"], 1)
		testutil.Equal(t, runThroughStore(f, "journal", wrapperspb.String("kept")).GetValue(), "kept")
		var stored storev1.Entity
		testutil.OK(t, proto.Unmarshal([]byte(f.disk.valueOf(f.disk.keysIn(storage.Entities)[0])), &stored))
		testutil.Equal(t, stored.GetState().GetEncoding(), storev1.Encoding_ENCODING_PROTOBUF)
	})
}

func TestHostNamesTheFieldThatWouldBeLost(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		type lossy struct{ Inner struct{ hidden int } }
		type unencodable struct{ Updates chan int }
		testutil.Says(t, entity.NewKind[lossy]("lossy").Host(f.Ctx), "Inner.hidden")
		testutil.Says(t, entity.NewKind[unencodable]("unencodable").Host(f.Ctx), "Updates")
		body, reply := entity.NewMethod[lossy, int](f.kind, "body"), entity.NewMethod[int, unencodable](f.kind, "reply")
		testutil.Says(t, f.kind.Host(f.Ctx, body.Handle(func(_ *journalTurn, l lossy) (int, error) { return l.Inner.hidden, nil })), "Inner.hidden")
		testutil.Says(t, f.kind.Host(f.Ctx, reply.View(func(*journalTurn, int) (unencodable, error) { return unencodable{}, nil })), "Updates")
		failsWith(t, body.Send(f.Ctx, "a", lossy{}), eventbus.ErrType, false)
		failsWith(t, f.add.Send(f.Ctx, "a", "\xff"), eventbus.ErrType, false)
	})
}

// storeOldJournal has the key a stored under version 0, and returns its record's key.
func (f *fixture) storeOldJournal() storage.Key {
	d := f.serve(nil)
	testutil.Must(f.add.Request(f.Ctx, "a", "old"))
	f.undeploy(d)
	return f.disk.keysIn(storage.Entities)[0]
}

func TestAnOlderStateIsUpgradedOnLoadAndStoredByTheNextChange(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		key := f.storeOldJournal()
		before := f.disk.valueOf(key)
		f.serve(nil, entity.Schema(2, func(from int, encoded []byte) (journal, error) {
			return journal{[]string{fmt.Sprintf("%d:%s", from, encoded)}}, nil
		}))
		f.expect("a", `0:{"Lines":["old"]}`)
		testutil.Equal(t, f.disk.valueOf(key), before)
		testutil.Must(f.add.Request(f.Ctx, "a", "new"))
		time.Sleep(time.Hour)
		f.expect("a", `0:{"Lines":["old"]} new`)
	})
}

func TestARecordThatDoesNotFitFailsItsKeyAloneAndIsLeftAsItIs(t *testing.T) {
	encode := func(format uint32, schema int64, data string) string {
		state := &storev1.State{Schema: schema, Encoding: storev1.Encoding_ENCODING_JSON, Data: []byte(data)}
		return string(testutil.Must(proto.Marshal(&storev1.Entity{Format: format, State: state})))
	}
	for name, record := range map[string]string{
		"newer schema": encode(1, 2, `{}`), "newer format": encode(2, 1, `{}`), "unknown field": encode(1, 1, `{"More":1}`),
		"not JSON": encode(1, 1, `{`), "damaged": "\xff\xff", "empty": "", "upgrade fails": encode(1, 0, `{}`),
	} {
		t.Run(name, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) {
				key := f.storeOldJournal()
				f.disk.overwrite(key, record)
				start := f.host(func(turn *journalTurn, _ string) error { turn.Delete(); return nil },
					entity.Schema(1, func(int, []byte) (journal, error) { return journal{}, errRefusal }))
				d := f.Deploy(start)
				failsWith(t, f.try("a", "x"), entity.ErrSchema, false)
				testutil.OK(t, f.add.Send(f.Ctx, "a", "sent"))
				testutil.Is(t, f.onlyStuck().Err, entity.ErrSchema)
				f.do("b", "x")
				testutil.Equal(t, f.disk.valueOf(key), record)

				f.disk.overwrite(key, encode(1, 1, `{"Lines":["mended"]}`))
				testutil.OK(t, f.replace(d, start))
				f.expect("a", "mended sent")
			})
		})
	}
}

func TestAStoredSendThatDoesNotFitIsKeptAndListed(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		testutil.OK(t, f.add.Send(f.Ctx, "damaged", "x"))
		f.disk.overwrite(f.disk.keysIn(storage.Inboxes)[0], "\xff\xff")
		testutil.OK(t, f.add.Send(f.Ctx, "damaged", "later"))
		f.serve(nil)
		f.expect("damaged", "later")
		testutil.Is(t, f.onlyStuck().Retry(f.Ctx), entity.ErrSchema)
		testutil.OK(t, f.onlyStuck().Drop(f.Ctx))

		ofNumbers := entity.NewMethod[int, int](f.kind, "add")
		testutil.Is(t, testutil.Err(ofNumbers.Request(f.Ctx, "a", 1)), eventbus.ErrType)
		testutil.OK(t, ofNumbers.Send(f.Ctx, "a", 1))
		testutil.Is(t, f.onlyStuck().Err, entity.ErrSchema)
	})
}

func TestDeleteRemovesARecordThatWasUpgradedToTheZeroValue(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.storeOldJournal()
		f.serve(func(turn *journalTurn, _ string) error { turn.Delete(); return nil },
			entity.Schema(1, func(int, []byte) (journal, error) { return journal{}, nil }))
		f.do("a", "delete")
		testutil.Are(t, f.keys())
	})
}

func TestAnUpgradeIsNotStoredUntilATurnChangesTheState(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(func(turn *journalTurn, _ string) error { return f.act.Remind(turn, "r", fromNow(time.Hour), "later") })
		f.do("a", "original")
		faulty := entity.Schema(1, func(int, []byte) (journal, error) { return journal{[]string{"mangled"}}, nil })
		testutil.OK(t, f.replace(d, f.host(func(*journalTurn, string) error { return errRefusal }, faulty)))
		time.Sleep(time.Hour)
		testutil.OK(t, f.onlyStuck().Drop(f.Ctx))
		testutil.OK(t, f.replace(d, f.host(nil)))
		f.expect("a", "original")
	})
}
