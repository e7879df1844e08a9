package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/store"
)

func TestMain(m *testing.M) {
	short.SkipExamples("ExampleCopy")
	goleak.VerifyTestMain(m)
}

var (
	ctx       = context.Background()
	metaKey   = key(storage.Meta, "", "store")
	markerKey = key(storage.Meta, "", "copying")
	errBroken = errors.New("broken")
)

func key(table storage.Table, name, id string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: table, Name: name}, ID: id}
}

func lease(id string, writer *storev1.Writer) storage.Write {
	return storage.Put(key(storage.Writers, "", id), records.Encode(writer))
}

func commit(s store.Store, writes ...storage.Write) { must(s.Backend().Commit(ctx, writes)) }

func get(s store.Store, k storage.Key) storage.Record {
	return must(s.Backend().Get(ctx, []storage.Key{k}))[0]
}

// filled returns a store with n records in each table of data.
func filled(n int) store.Store {
	s := store.Memory()
	commit(s, storage.Put(metaKey, records.Encode(&storev1.Meta{Format: 1, Id: "source"})))
	for _, table := range storage.Tables[2:] {
		for i := range n {
			k := key(table, "name\x00"+strconv.Itoa(i%2), "\xff"+strconv.Itoa(i/3))
			k.Shard, k.Item = uint16(i%3), strconv.Itoa(i)
			commit(s, storage.Put(k, []byte(strings.Repeat("v", i%4))))
		}
	}
	return s
}

// contents returns the values in some tables, or in those of data.
func contents(s store.Store, tables ...storage.Table) map[storage.Key]string {
	if tables == nil {
		tables = storage.Tables[2:]
	}
	b, all := s.Backend(), map[storage.Key]string{}
	for _, table := range tables {
		for _, name := range must(b.Names(ctx, table)) {
			for _, shard := range must(b.Shards(ctx, table, name)) {
				keys := must(b.Keys(ctx, storage.Range{Partition: storage.Partition{Table: table, Name: name, Shard: shard}}))
				for i, record := range must(b.Get(ctx, keys)) {
					all[keys[i]] = string(record.Value)
				}
			}
		}
	}
	return all
}

func isCopy(t *testing.T, dst, src store.Store) {
	t.Helper()
	if got, want := contents(dst), contents(src); !maps.Equal(got, want) || get(dst, markerKey).Found {
		t.Errorf("the copy has %d records for %d, or other ones; its marker is %+v", len(got), len(want), get(dst, markerKey))
	}
}

// server passes for a shared store with small commits. Each goes through around, if that is set.
type server struct {
	storage.Backend
	commits int
	around  func(number int, apply func() error) error
}

func shared(s store.Store, around func(number int, apply func() error) error) store.Store {
	return storage.AsStore(&server{Backend: s.Backend(), around: around})
}

func (*server) Traits() storage.Traits { return storage.Traits{Name: "server", GroupWrites: 8} }

func (s *server) Commit(ctx context.Context, writes []storage.Write) (version uint64, err error) {
	keys, size := map[storage.Key]bool{}, 0
	for _, w := range writes {
		keys[w.Key], size = true, size+len(w.Value)
	}
	if len(writes) > 8 || len(keys) < len(writes) || size > 5<<20 {
		return 0, fmt.Errorf("%w: %d writes, %d keys, %d bytes", storage.ErrRefused, len(writes), len(keys), size)
	}
	apply := func() (err error) {
		version, err = s.Backend.Commit(ctx, writes)
		return err
	}
	s.commits++
	if s.around == nil {
		err = apply()
	} else {
		err = s.around(s.commits, apply)
	}
	return version, err
}

// before calls fn ahead of one commit.
func before(at int, fn func()) func(int, func() error) error {
	return func(number int, apply func() error) error {
		if number == at {
			fn()
		}
		return apply()
	}
}

func TestCopyKeepsRecordsAndTTLs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, dst := filled(20), store.Memory()
		for i := range 2*4096 + 1 { // whole pages, and one more
			commit(src, storage.Put(key(storage.MapValues, "long", strconv.Itoa(i)), nil))
		}
		for i := range 12 {
			commit(src, storage.Put(key(storage.MapValues, "large", strconv.Itoa(i)), make([]byte, storage.MaxValue)))
		}
		expiring := key(storage.Receipts, "kind", "a")
		commit(src, storage.Write{Key: expiring, TTL: time.Hour})
		time.Sleep(time.Minute)
		was := contents(src, storage.Tables...)
		testutil.OK(t, store.Copy(ctx, shared(dst, nil), src))
		isCopy(t, dst, src)
		testutil.Equal(t, get(dst, expiring).TTL, 59*time.Minute)
		testutil.Equal(t, get(dst, key(storage.MapValues, "long", "0")).TTL, 0)
		testutil.Equal(t, maps.Equal(contents(src, storage.Tables...), was), true)

		var meta storev1.Meta
		testutil.OK(t, proto.Unmarshal(get(dst, metaKey).Value, &meta))
		if meta.GetFormat() != 1 || meta.GetId() == "" || meta.GetId() == "source" {
			t.Errorf("the copy's own record is %v", &meta)
		}
	})
}

func TestCopyLeavesOneWriterWithTheLatestClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := filled(1)
		commit(src, lease("a", &storev1.Writer{Clock: 5, Revoked: true}), lease("b", &storev1.Writer{Clock: 9, Commit: 3, Revoked: true}),
			lease("sole", &storev1.Writer{Clock: 7}))
		for _, dst := range []store.Store{store.Memory(), shared(store.Memory(), nil)} {
			commit(dst, lease("old", &storev1.Writer{Revoked: true}), storage.Put(key(storage.Kinds, "old", "kind"), nil))
			testutil.Takes(t, 0, func() { testutil.OK(t, store.Copy(ctx, dst, shared(src, nil))) })
			isCopy(t, dst, src)
			want := lease("sole", &storev1.Writer{Clock: 9, Revoked: !dst.Backend().Traits().Exclusive})
			testutil.Equal(t, maps.Equal(contents(dst, storage.Writers), map[storage.Key]string{want.Key: string(want.Value)}), true)
		}
	})
}

func TestCopyRefuses(t *testing.T) {
	newer := storage.Put(metaKey, records.Encode(&storev1.Meta{Format: records.NewestFormat + 1}))
	for says, c := range map[string]struct{ dst, src storage.Write }{
		`already holds data, such as that of "turn"`: {dst: storage.Put(key(storage.Locks, "turn", "lock"), nil)},
		"source is empty":                 {src: storage.Delete(metaKey)},
		"source is itself a copy":         {src: storage.Put(markerKey, nil)},
		"source has format":               {src: newer},
		"destination has format":          {dst: newer},
		"source's own record is damaged":  {src: storage.Put(metaKey, []byte{0xff})},
		`record of lease "a" is damaged:`: {src: storage.Put(key(storage.Writers, "", "a"), []byte{0xff})},
	} {
		src, dst := filled(1), store.Memory()
		commit(src, c.src)
		commit(dst, c.dst)
		was := contents(dst, storage.Tables...)
		testutil.Says(t, store.Copy(ctx, dst, src), says)
		testutil.Equal(t, maps.Equal(contents(dst, storage.Tables...), was), true)
	}
	s := filled(1)
	testutil.Says(t, store.Copy(ctx, s, s), "same store")
	testutil.Says(t, store.Copy(ctx, shared(s, nil), s), "already holds data")
	testutil.Says(t, store.Copy(ctx, nil, s), "nil")
	testutil.OK(t, store.Copy(ctx, shared(store.Memory(), before(1, func() {
		testutil.Says(t, store.Copy(ctx, store.Memory(), s), "source belongs to", "another copy")
	})), s))
}

func TestCopyTellsLiveNodesFromDeadOnes(t *testing.T) {
	for _, role := range []string{"source", "destination"} {
		synctest.Test(t, func(t *testing.T) {
			src, dst := shared(filled(1), nil), shared(store.Memory(), nil)
			renew := func() {
				commit(map[string]store.Store{"source": src, "destination": dst}[role], lease("a", &storev1.Writer{}))
			}
			renew()
			time.AfterFunc(4900*time.Millisecond, renew)
			testutil.Says(t, store.Copy(ctx, dst, src), "a node is using the "+role)
			testutil.Equal(t, get(dst, markerKey).Found, false)
			testutil.Is(t, store.Copy(testutil.Within(t, ctx, time.Second), dst, src), context.DeadlineExceeded)
			testutil.Takes(t, 6*time.Second, func() { testutil.OK(t, store.Copy(ctx, dst, src)) })
			isCopy(t, dst, src)
		})
	}
}

func TestNodeThatStartsDuringACopyFailsIt(t *testing.T) {
	for _, role := range []string{"source", "destination"} {
		src, dst := filled(2), store.Memory()
		used := map[string]store.Store{"source": src, "destination": dst}[role]
		err := store.Copy(ctx, shared(dst, before(3, func() { commit(used, lease("a", &storev1.Writer{Revoked: true})) })), src)
		testutil.Says(t, err, "a node is using the "+role)
		testutil.Equal(t, get(dst, markerKey).Found, true)
	}
}

func TestNodeThatComesJustBeforeTheMarkerKeepsItsData(t *testing.T) {
	dst, its := store.Memory(), key(storage.Counters, "its", "counter")
	err := store.Copy(ctx, shared(dst, before(1, func() { commit(dst, lease("a", &storev1.Writer{}), storage.Put(its, nil)) })), filled(1))
	testutil.Says(t, err, "a node is using the destination")
	testutil.Equal(t, get(dst, markerKey).Found, false)
	testutil.Equal(t, get(dst, its).Found, true)
}

func commitsOfACopy(t *testing.T, src store.Store) int {
	dst := shared(store.Memory(), nil)
	testutil.OK(t, store.Copy(ctx, dst, src))
	return dst.Backend().(*server).commits
}

func TestStoppedCopyIsMarkedAndCanBeRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for at := 2; at <= commitsOfACopy(t, filled(4)); at++ {
			dst := store.Memory()
			var late func() error
			testutil.Is(t, store.Copy(ctx, shared(dst, func(number int, apply func() error) error {
				if number < at {
					return apply()
				}
				late = apply
				return errBroken
			}), filled(4)), errBroken)
			testutil.Equal(t, get(dst, markerKey).Found, true)

			smaller := filled(2) // what has gone from the source meanwhile must not survive
			testutil.OK(t, store.Copy(ctx, shared(dst, before(2, func() { testutil.Is(t, late(), storage.ErrConflict) })), smaller))
			isCopy(t, dst, smaller)
		}
	})
}

func TestCancelledCopyIsMarked(t *testing.T) {
	dst := store.Memory()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	testutil.Is(t, store.Copy(ctx, shared(dst, before(2, cancel)), filled(4)), context.Canceled)
	testutil.Equal(t, get(dst, markerKey).Found, true)
}

func TestCopyOutlastsAFailedCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := filled(2)
		for at := 1; at <= commitsOfACopy(t, src); at++ {
			for _, applied := range []bool{false, true} {
				dst := store.Memory()
				var late func() error
				testutil.OK(t, store.Copy(ctx, shared(dst, func(number int, apply func() error) error {
					if number != at {
						return apply()
					}
					late = apply
					if applied {
						testutil.OK(t, apply())
					}
					return errBroken
				}), src))
				testutil.Is(t, late(), storage.ErrConflict)
				isCopy(t, dst, src)
			}
		}
	})
}

func TestLaterCopyStopsAnEarlierOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for at := 1; at <= commitsOfACopy(t, filled(2)); at++ {
			dst, other := store.Memory(), filled(1)
			err := store.Copy(ctx, shared(dst, before(at, func() { testutil.OK(t, store.Copy(ctx, dst, other)) })), filled(2))
			testutil.Says(t, err, "another copy")
			isCopy(t, dst, other)
		}
	})
}
