package records_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

func TestKeysAreThoseOfFormat1(t *testing.T) {
	at := records.At("diary", "ada")
	for want, key := range map[string]storage.Key{
		`m "" 0 "store" ""`:         records.MetaKey,
		`m "" 0 "copying" ""`:       records.CopyingKey,
		`w "" 0 "sole" ""`:          records.WriterKey(records.SoleWriter),
		`k "diary" 0 "kind" ""`:     records.KindKey("diary", false),
		`k "diary" 0 "volatile" ""`: records.KindKey("diary", true),
		`e "diary" 110 "ada" ""`:    at.Entity(),
		`b "diary" 110 "ada" "id"`:  at.Body("id"),
		`i "diary" 110 "ada" "it"`:  at.Inbox("it"),
		`s "diary" 110 "ada" "fit"`: at.Stuck(false, "it"),
		`s "diary" 110 "ada" "pit"`: at.Stuck(true, "it"),
		`v "map" 0 "key" ""`:        records.MapKey("map", "key"),
		`c "n" 0 "counter" ""`:      records.CounterKey("n"),
		`l "n" 0 "lock" ""`:         records.LockKey("n"),
		`l "" 0 "floor" ""`:         records.LockFloorKey,
		`r "diary" 110 "ada" "mit"`: at.Mark("it"),

		`d "diary" 110 "\x00\x00\x00\x00\x00\x00\x01\x02ada" ""`: at.Due(258),
	} {
		testutil.Equal(t, fmt.Sprintf("%c %q %d %q %q", key.Table, key.Name, key.Shard, key.ID, key.Item), want)
	}
	testutil.Equal(t, at.Handled("write", "one").Item[:5], "hS\x12^x")
	testutil.Equal(t, at.Sent("write", "one").Item[:5], "sS\x12^x")
}

func TestAnItemGivesBackItsParts(t *testing.T) {
	stamp := strings.Repeat("t", records.StampSize)
	stuck := records.At("kind", "key").Stuck(true, "a-sender"+stamp)
	item := records.StuckItem(stuck)
	testutil.Are(t, []string{records.SenderOf(item), records.StampOf(item), records.SenderOf(stamp)}, "a-sender", stamp, "")
	testutil.Equal(t, records.IsParked(stuck), true)
}

func TestTheIndexIsInTheOrderOfTime(t *testing.T) {
	entries := []records.Due{{0, "z"}, {255, "b"}, {256, "a"}, {256, "b"}, {records.Never - 1, "a"}}
	testutil.Equal(t, slices.IsSortedFunc(entries, records.Due.Compare), true)
	testutil.Equal(t, slices.IsSortedFunc(entries, func(a, b records.Due) int { return strings.Compare(a.ID(), b.ID()) }), true)
	for _, d := range entries {
		testutil.Equal(t, records.ParseDue(d.ID()), d)
	}
	times := []int64{records.DueAt(time.Time{}), records.DueAt(time.Unix(0, 1)), records.DueAt(time.Unix(1<<60, 0))}
	testutil.Are(t, times, 0, 1, records.Never-1)
}

func TestARecordThatIsNewerOrDamagedIsRefused(t *testing.T) {
	for _, newer := range []string{"\x08\x02", "\x08\x01\x78\x01"} {
		testutil.Is(t, testutil.Err(records.DecodeEntity([]byte(newer))), records.ErrNewer)
		testutil.Is(t, testutil.Err(records.DecodeMessage([]byte(newer))), records.ErrSchema)
		testutil.Is(t, testutil.Err(records.DecodeLock(storage.Record{Found: true, Value: []byte(newer)})), records.ErrNewer)
	}
	for _, damaged := range []string{"", "\xff"} {
		testutil.Says(t, testutil.Err(records.DecodeEntity([]byte(damaged))), "damaged")
		testutil.Says(t, testutil.Err(records.DecodeCounter(storage.Record{Found: true, Value: []byte(damaged)})), "damaged")
	}
	testutil.OK(t, testutil.Err(records.DecodeMapValue(storage.Record{})))
	testutil.OK(t, testutil.Err(records.DecodeReceipt([]byte("\x78\x01"))))
	testutil.Says(t, testutil.Err(records.DecodeMeta([]byte("\x08\x03"))), "format 3")
}

func TestOwnersReadBackEqual(t *testing.T) {
	a, b := records.Member{Lease: "a", Node: "1"}, records.Member{Lease: "b"}
	o := &records.Owners{Revision: 7, Clock: 9, Members: []records.Member{a, b}, Leaving: map[records.Member]bool{a: true, b: false}}
	o.Shards[5] = records.Ownership{Owner: a, Next: b, Epoch: 3}
	testutil.Equal(t, reflect.DeepEqual(testutil.Must(records.DecodeOwners(o.Encode())), o), true)

	strangers := &storev1.Kind{Shards: records.ShardCount, Owners: []*storev1.Ownership{{Owner: 1}}}
	for _, refused := range []*storev1.Kind{{Shards: 64}, {Revision: 1}, strangers} {
		testutil.Is(t, testutil.Err(records.DecodeOwners(records.Encode(refused))), records.ErrSchema)
	}
}
