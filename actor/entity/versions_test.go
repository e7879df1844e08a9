package entity_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testproto"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Three versions of one type.
type (
	order        struct{ Total int }
	orderWithTip struct{ Total, Tip int }
	orderRenamed struct{ Sum int }
)

// version is a program whose state, body and reply are all a T. Its put replaces the state, and replies with that.
type version[T any] struct {
	*testutil.Runtime
	kind  entity.Kind[T]
	put   entity.Method[T, T, T]
	get   entity.Method[T, struct{}, T]
	turns int
}

// runVersion runs a program on a store, and closes it.
func runVersion[T any](t *testing.T, backend storage.Backend, use func(*version[T])) {
	t.Helper()
	kind := entity.NewKind[T](durableJournals.kind.Name())
	v := &version[T]{kind: kind, put: entity.NewMethod[T, T](kind, "put"), get: entity.NewMethod[struct{}, T](kind, "get")}
	v.Runtime = testutil.New(t, vertigo.WithStore(storage.AsStore(backend)))
	defer func() { testutil.OK(t, v.Close(context.Background())) }()
	v.Deploy(func(ctx *vertigo.Context) error {
		return kind.Host(ctx,
			v.get.View(func(turn *entity.Turn[T], _ struct{}) (T, error) { return *turn.State, nil }),
			v.put.Handle(func(turn *entity.Turn[T], next T) (T, error) {
				v.turns++
				*turn.State = next
				return next, nil
			}))
	})
	use(v)
	synctest.Wait()
}

func (v *version[T]) read(key string) (T, error) { return v.get.Request(v.Ctx, key, struct{}{}) }

// onEachStore gives test a function that returns the next runtime's view of one store.
func onEachStore(t *testing.T, test func(t *testing.T, open func() storage.Backend)) {
	t.Parallel()
	for name, view := range map[string]func(storage.Backend) *storetest.Node{"sole": storetest.Exclusive, "shared": storetest.Shared} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend := storage.NewMemory()
				test(t, func() storage.Backend { return view(backend) })
			})
		})
	}
}

func TestAnAddedFieldSurvivesARollBack(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		runVersion(t, open(), func(v *version[orderWithTip]) {
			testutil.Must(v.put.Request(v.Ctx, "set", orderWithTip{10, 2}))
			testutil.Must(v.put.Request(v.Ctx, "zero", orderWithTip{10, 0}))
		})
		runVersion(t, open(), func(v *version[order]) {
			for _, key := range []string{"set", "zero"} {
				testutil.Equal(t, testutil.Must(v.read(key)), order{10})
				testutil.Must(v.put.Request(v.Ctx, key, order{0}))
				testutil.Must(v.put.Request(v.Ctx, key, order{11}))
			}
		})
		runVersion(t, open(), func(v *version[orderWithTip]) {
			testutil.Equal(t, testutil.Must(v.read("set")), orderWithTip{11, 2})
			testutil.Equal(t, testutil.Must(v.read("zero")), orderWithTip{11, 0})
		})
	})
}

func TestARenamedFieldNeverReadsAsZero(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		runVersion(t, open(), func(v *version[order]) { testutil.Must(v.put.Request(v.Ctx, "a", order{10})) })
		runVersion(t, open(), func(v *version[orderRenamed]) {
			err := testutil.Err(v.put.Request(v.Ctx, "a", orderRenamed{1}))
			failsWith(t, err, entity.ErrSchema, false)
			testutil.Says(t, err, ".Total", "renamed")
		})
		runVersion(t, open(), func(v *version[order]) { testutil.Equal(t, testutil.Must(v.read("a")), order{10}) })
	})
}

// refusesShapesAlone is a store that fails the commit by which Host stores its shapes.
type refusesShapesAlone struct{ storage.Backend }

func (s refusesShapesAlone) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	has := func(table storage.Table) bool {
		return slices.ContainsFunc(writes, func(w storage.Write) bool { return w.Key.Table == table })
	}
	if has(storage.Kinds) && !has(storage.Entities) {
		return 0, errDiskFull
	}
	return s.Backend.Commit(ctx, writes)
}

func TestShapesThatHostCouldNotStoreGoWithItsFirstTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newFaultyStore()
		runVersion(t, refusesShapesAlone{disk}, func(v *version[orderWithTip]) {
			synctest.Wait()
			testutil.Equal(t, len(disk.keysIn(storage.Kinds)), 0)
			testutil.Must(v.put.Request(v.Ctx, "a", orderWithTip{10, 2}))
		})
		runVersion(t, disk, func(v *version[order]) { testutil.Equal(t, testutil.Must(v.read("a")), order{10}) })
	})
}

func TestABodyWithASetFieldThatTheHostLacksIsNotDelivered(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		runVersion(t, open(), func(v *version[order]) {
			newer := entity.NewMethod[orderWithTip, orderWithTip](v.kind, "put")
			testutil.Equal(t, testutil.Must(newer.Request(v.Ctx, "a", orderWithTip{1, 0})), orderWithTip{1, 0})
			failsWith(t, testutil.Err(newer.Request(v.Ctx, "a", orderWithTip{2, 5})), eventbus.ErrType, false)
			testutil.OK(t, newer.Send(v.Ctx, "a", orderWithTip{3, 5}))
			time.Sleep(time.Hour)
			testutil.Equal(t, v.turns, 1)
		})
		runVersion(t, open(), func(v *version[orderWithTip]) {
			time.Sleep(time.Minute)
			testutil.Equal(t, testutil.Must(v.read("a")), orderWithTip{3, 5})
		})
	})
}

func TestACallerThatHostsNothingTellsWhichOfItsFieldsAreZero(t *testing.T) {
	type newer struct {
		Total int
		Level slog.Level // whose zero is "INFO"
		Limit *int
	}
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		caller := testutil.New(t, vertigo.WithStore(storage.AsStore(open())))
		put := entity.NewMethod[newer, order](entity.NewKind[order](durableJournals.kind.Name()), "put")
		testutil.OK(t, put.Send(caller.Ctx, "zero", newer{Total: 1}))
		testutil.OK(t, put.Send(caller.Ctx, "set", newer{Total: 1, Limit: new(0)}))
		testutil.OK(t, caller.Close(context.Background()))
		runVersion(t, open(), func(v *version[order]) {
			time.Sleep(time.Minute)
			testutil.Are(t, []order{testutil.Must(v.read("zero")), testutil.Must(v.read("set"))}, order{1}, order{})
		})
	})
}

func TestARepeatGetsTheFirstReplyInAnyVersion(t *testing.T) {
	onEachStore(t, func(t *testing.T, open func() storage.Backend) {
		runVersion(t, open(), func(v *version[order]) { testutil.Must(v.put.Request(v.Ctx, "a", order{10}, entity.ID("old"))) })
		runVersion(t, open(), func(v *version[orderWithTip]) {
			testutil.Equal(t, testutil.Must(v.put.Request(v.Ctx, "a", orderWithTip{10, 0}, entity.ID("old"))), orderWithTip{10, 0})
			testutil.OK(t, v.put.Send(v.Ctx, "a", orderWithTip{10, 0}, entity.ID("old")))
			testutil.Is(t, testutil.Err(v.put.Request(v.Ctx, "a", orderWithTip{10, 1}, entity.ID("old"))), entity.ErrIDReused)
			testutil.Must(v.put.Request(v.Ctx, "b", orderWithTip{20, 0}, entity.ID("new")))
			testutil.Equal(t, v.turns, 1)
		})
		runVersion(t, open(), func(v *version[order]) {
			testutil.Equal(t, testutil.Must(v.put.Request(v.Ctx, "b", order{20}, entity.ID("new"))), order{20})
			renamed := entity.NewMethod[order, orderRenamed](v.kind, "put")
			failsWith(t, testutil.Err(renamed.Request(v.Ctx, "b", order{20}, entity.ID("new"))), eventbus.ErrType, true)
			testutil.Equal(t, v.turns, 0)
		})
	})
}

func TestARepeatIsKnownByAReceiptThatHasOnlyADigest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := newFaultyStore()
		runVersion(t, disk, func(v *version[order]) { testutil.Must(v.put.Request(v.Ctx, "a", order{10}, entity.ID("x"))) })
		digest := sha256.Sum256([]byte(`{"Total":10}`))
		released := &storev1.Receipt{Digest: digest[:], Encoding: storev1.Encoding_ENCODING_JSON, Reply: []byte(`{"Total":7}`)}
		disk.overwrite(disk.keysIn(storage.Receipts)[0], string(testutil.Must(proto.Marshal(released))))
		runVersion(t, disk, func(v *version[orderWithTip]) {
			testutil.Equal(t, testutil.Must(v.put.Request(v.Ctx, "a", orderWithTip{10, 0}, entity.ID("x"))), orderWithTip{7, 0})
			testutil.Is(t, testutil.Err(v.put.Request(v.Ctx, "a", orderWithTip{11, 0}, entity.ID("x"))), entity.ErrIDReused)
		})
	})
}

func TestAMessageKeepsANewerSendersFields(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		kind := entity.NewKind[*testproto.Order]("order")
		swap := entity.NewMethod[[]byte, []byte](kind, "swap")
		newer := testutil.Must(proto.Marshal(&testproto.OrderAdded{Price: 5, NewNote: "kept"}))
		var found []byte
		for range 2 {
			d := f.Deploy(func(ctx *vertigo.Context) error {
				return kind.Host(ctx, swap.Handle(func(turn *entity.Turn[*testproto.Order], next []byte) ([]byte, error) {
					last, err := proto.Marshal(*turn.State)
					return last, errors.Join(err, proto.Unmarshal(next, *turn.State))
				}))
			})
			found = testutil.Must(swap.Request(f.Ctx, "a", newer))
			retyped := testutil.Must(proto.Marshal(&testproto.OrderRetyped{Price: 5}))
			testutil.Says(t, testutil.Err(swap.Request(f.Ctx, "a", retyped)), "could not be read back", "Order.price")
			f.undeploy(d)
		}
		testutil.Equal(t, string(found), string(newer))
	})
}

func TestAnEntityExistsFromItsFirstChangeUntilDelete(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(func(turn *journalTurn, line string) error {
			*turn.State = journal{}
			if line == "delete" {
				turn.Delete()
			}
			return nil
		})
		for _, key := range []string{"emptied", "deleted"} {
			testutil.Must(f.add.Request(f.Ctx, key, "x"))
			f.do(key, "empty")
		}
		f.do("deleted", "delete")
		f.do("unchanged", "empty")
		testutil.Are(t, f.keys(), "emptied")

		upgrade := entity.Schema(1, func(int, []byte) (journal, error) { return journal{[]string{"upgraded"}}, nil })
		testutil.OK(t, f.replace(d, f.host(nil, upgrade)))
		f.expect("emptied", "upgraded")
		f.expect("deleted", "")
	})
}
