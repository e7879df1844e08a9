package change_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

var (
	ada      = records.At("wallet", "ada")
	someItem = "a-sender" + stamp(0)
)

func stamp(n int) string { return fmt.Sprintf("%0*d", records.StampSize, n) }

// world is an entity, and the store that its changes have been applied to.
type world struct {
	t               testutil.TB
	entity          change.Entity
	stored          map[storage.Key][]byte
	failing, parked int32
}

func newWorld(t testutil.TB) *world { return &world{t: t, stored: map[storage.Key][]byte{}} }

// apply returns the tables that then have records.
func (w *world) apply(x change.Effects) string {
	before := records.Encode(recordOf(w.entity))
	result := change.Apply(ada, w.entity, &x)
	testutil.Equal(w.t, string(records.Encode(recordOf(w.entity))), string(before))
	w.entity = result.Entity
	w.failing += result.Failing
	w.parked += result.Parked
	for _, write := range result.Writes {
		w.stored[write.Key] = write.Value
		if write.Delete {
			delete(w.stored, write.Key)
		}
	}
	w.check()
	var tables []byte
	for _, key := range slices.SortedFunc(maps.Keys(w.stored), storage.Key.Compare) {
		tables = append(tables, byte(key.Table))
	}
	return string(tables)
}

func recordOf(e change.Entity) *storev1.Entity {
	return &storev1.Entity{Format: records.EntityFormat(e.Reminders), State: e.State, Reminders: e.Reminders}
}

// check fails unless the records agree with the entity, and with each other.
func (w *world) check() {
	want := map[storage.Key]bool{}
	if w.entity.State != nil || len(w.entity.Reminders) > 0 {
		want[ada.Entity()] = true
		testutil.Equal(w.t, proto.Equal(testutil.Must(records.DecodeEntity(w.stored[ada.Entity()])), recordOf(w.entity)), true)
	}
	if due := records.FirstDue(w.entity.Reminders); due != records.Never {
		want[ada.Due(due)] = true
	}
	for _, r := range w.entity.Reminders {
		want[ada.Body(string(r.GetId()))] = r.GetMessage() == nil
		want[ada.Stuck(r.GetParked(), records.FailedID(r))] = r.GetAttempts() > 0
	}
	stuck := map[bool]int32{}
	for key := range w.stored {
		if key.Table == storage.Stuck {
			stuck[records.IsParked(key)]++
		}
		if key.Table != storage.Receipts && !strings.HasSuffix(key.Item, someItem) && !want[key] {
			w.t.Errorf("%+v is left over", key)
		}
	}
	for key, wanted := range want {
		if _, found := w.stored[key]; wanted && !found {
			w.t.Errorf("%+v is missing", key)
		}
	}
	testutil.Are(w.t, []int32{w.failing, w.parked}, stuck[false], stuck[true])
}

func TestATurnThatChangesNothingWritesNothing(t *testing.T) {
	edit := change.EditReminders(change.Entity{})
	edit.Forget("absent")
	result := change.Apply(ada, change.Entity{}, &change.Effects{Deleted: true, State: &storev1.State{}, Reminders: edit})
	testutil.Equal(t, len(result.Writes), 0)
}

func TestASendIsInOnePlaceUntilItIsDeliveredOrDropped(t *testing.T) {
	message := &storev1.Message{Format: records.Format, Method: "pay", Id: []byte("x")}
	send := change.Send{To: ada, Item: someItem, Message: message, Sent: &change.Receipt{Key: ada.Sent("pay", "x"), Record: &storev1.Receipt{}}}
	fail := func(attempts uint32, parked bool) change.Effects {
		return change.Effects{Failed: &change.Failure{Item: someItem, Parked: parked, Stuck: &storev1.Stuck{Attempts: attempts}, Message: message}}
	}
	w := newWorld(t)
	testutil.Equal(t, w.apply(change.Effects{Sends: []change.Send{send}}), "ir")
	testutil.Equal(t, w.apply(fail(1, false)), "irs")
	testutil.Equal(t, w.apply(fail(2, true)), "rs")

	stuck := testutil.Must(records.DecodeStuck(w.stored[ada.Stuck(true, someItem)]))
	retry := &change.Resolution{Item: someItem, Parked: true, Stuck: stuck, Message: stuck.GetMessage()}
	testutil.Equal(t, w.apply(change.Effects{Resolved: retry}), "irs")
	testutil.Equal(t, testutil.Must(records.DecodeMessage(w.stored[ada.Inbox(someItem)])).GetAttempts(), 2)

	handled := &change.Receipt{Key: ada.Handled("pay", "x"), Record: &storev1.Receipt{}}
	delivered := &change.Delivered{Item: someItem, WasFailing: true}
	testutil.Equal(t, w.apply(change.Effects{Delivered: delivered, State: &storev1.State{}, Handled: handled}), "err")

	for _, parked := range []bool{false, true} {
		w = newWorld(t)
		w.apply(change.Effects{Sends: []change.Send{send}})
		w.apply(fail(1, parked))
		testutil.Equal(t, w.apply(change.Effects{Resolved: &change.Resolution{Item: someItem, Drop: true, Parked: parked, Message: message}}), "")
	}
}

func isDue(r *storev1.Reminder) bool { return records.NextTry(r).Due != records.Never }

func following(r *storev1.Reminder) int64 {
	if records.NextTry(r).IsNew {
		return r.GetDue() + 1
	}
	return 0
}

func TestTheLargestEntityFitsItsRecord(t *testing.T) {
	farOff := time.Date(4000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	for schedule := 1; 200+schedule <= change.MaxNameAndSchedule; schedule++ {
		for body := range 70 {
			r := &storev1.Reminder{
				Name: make([]byte, 200), Method: strings.Repeat("m", 100), Id: []byte(stamp(0)), Schedule: strings.Repeat("s", schedule),
				Due: farOff, Failed: farOff, Retry: farOff, Attempts: math.MaxUint32, Parked: true,
			}
			change.NewReminder(r, &storev1.Message{Body: make([]byte, body)})
			const largestState = 512<<10 + 32
			size := largestState + 1000*proto.Size(&storev1.Entity{Reminders: []*storev1.Reminder{r}})
			if size > storage.MaxValue {
				t.Fatalf("schedules of %d bytes and bodies of %d make a record of %d", schedule, body, size)
			}
		}
	}
}

func TestTheRecordsOfRemindersAlwaysAgreeWithTheirEntity(t *testing.T) {
	testutil.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		w, made := newWorld(t), 0
		names, times := rapid.SampledFrom([]string{"a", "b", "c"}), rapid.Int64Range(0, 4)
		pick := func(wanted func(*storev1.Reminder) bool) *storev1.Reminder {
			others := slices.DeleteFunc(slices.Clone(w.entity.Reminders), func(r *storev1.Reminder) bool { return !wanted(r) })
			if len(others) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(others).Draw(t, "reminder")
		}
		t.Repeat(map[string]func(*rapid.T){
			"turn": func(t *rapid.T) {
				x := change.Effects{Reminders: change.EditReminders(w.entity), Deleted: rapid.Bool().Draw(t, "delete"), State: &storev1.State{}}
				for _, step := range rapid.SliceOfN(rapid.IntRange(0, 5), 0, 4).Draw(t, "steps") {
					made++
					switch step {
					case 0:
						x.Reminders.ForgetAll()
					case 1:
						x.Reminders.Forget(names.Draw(t, "name"))
					default:
						r := &storev1.Reminder{Name: []byte(names.Draw(t, "name")), Id: []byte(stamp(made)), Due: times.Draw(t, "due")}
						r.Schedule = rapid.SampledFrom([]string{"", "@daily", "@hourly"}).Draw(t, "schedule")
						x.Reminders.Set(change.NewReminder(r, &storev1.Message{Body: make([]byte, 20*step)}))
					}
				}
				w.apply(x)
				testutil.Equal(t, w.entity.State == nil, x.Deleted)
			},
			"fail": func(t *rapid.T) {
				r := pick(isDue)
				f := &change.Failure{Item: records.FailedID(r), Parked: rapid.Bool().Draw(t, "parked"), RetryAt: times.Draw(t, "due"), Next: following(r)}
				f.Stuck = &storev1.Stuck{Attempts: r.GetAttempts() + 1, Reminder: r.GetName()}
				if f.Next != 0 {
					f.Item, f.Stuck.Attempts = records.OccurrenceID(r, r.GetDue()), 1
				}
				w.apply(change.Effects{Failed: f})
			},
			"succeed": func(t *rapid.T) {
				r, edit := pick(isDue), change.EditReminders(w.entity)
				edit.Take(string(r.GetName()), following(r))
				testutil.Equal(t, edit.Has(string(r.GetName())), records.Repeats(r))
				if rapid.Bool().Draw(t, "again") {
					made++
					again := &storev1.Reminder{Name: r.GetName(), Id: []byte(stamp(made)), Schedule: r.GetSchedule()}
					edit.Set(change.NewReminder(again, &storev1.Message{Body: make([]byte, 40*rapid.IntRange(1, 2).Draw(t, "size"))}))
				}
				w.apply(change.Effects{Reminders: edit})
			},
			"resolve": func(t *rapid.T) {
				r := pick(func(r *storev1.Reminder) bool { return r.GetAttempts() > 0 })
				resolved := &change.Resolution{Item: records.FailedID(r), Drop: rapid.Bool().Draw(t, "drop"), Parked: r.GetParked(), Stuck: &storev1.Stuck{}}
				w.apply(change.Effects{Resolved: resolved})
				after := w.entity.Reminder(resolved.Item)
				testutil.Are(t, []bool{after == nil, after.GetParked()}, resolved.Drop, false)
			},
		})
	})
}
