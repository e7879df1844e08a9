package entity_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const (
	knownZone   = "CRON_TZ=Etc/UTC"
	unknownZone = "CRON_TZ=Far/Off"
)

// changeZone edits the stored schedule of "a" between two hosts, as if they knew different zones.
func (f *fixture) changeZone(d *deploy.Deployment, from, to string) *deploy.Deployment {
	f.undeploy(d)
	key := records.At("journal", "a").Entity()
	f.disk.overwrite(key, strings.Replace(f.disk.valueOf(key), from, to, 1))
	return f.Deploy(f.hostWithAlarm())
}

// hostWithAlarm's act sets a schedule for 09:00 each day, and a reminder for 10:00 on the first.
func (f *fixture) hostWithAlarm() startFunc {
	set := func(turn *journalTurn, _ string) error {
		testutil.OK(f.t, f.add.Remind(turn, "alarm", fromNow(10*time.Hour), "alarm"))
		return f.tick().Repeat(turn, "job", knownZone+" 0 9 * * *", strings.Repeat("x", 200))
	}
	return f.host(set, f.tick().Handle(func(turn *journalTurn, _ string) (int, error) {
		return addLine(turn, time.Now().UTC().Format("2@15"))
	}))
}

// meetUnknownZone returns at 11:00, with a host that cannot read the schedule.
func (f *fixture) meetUnknownZone() *deploy.Deployment {
	d := f.Deploy(f.hostWithAlarm())
	f.do("a", "set")
	d = f.changeZone(d, knownZone, unknownZone)
	time.Sleep(11 * time.Hour)
	return d
}

func TestAScheduleThatCannotBeReadIsStuckAndHoldsUpNoOtherReminder(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.meetUnknownZone()
		f.expect("a", "set alarm")
		stuck := f.onlyStuck()
		testutil.Equal(t, stuck.Method+" "+stuck.Reminder, "tick job")
		testutil.Equal(t, stuck.Attempts, 0)
		testutil.Is(t, stuck.Err, entity.ErrSchema)
		testutil.Says(t, stuck.Err, "Far/Off")
		testutil.Is(t, stuck.Drop(f.Ctx), entity.ErrSchema)

		f.changeZone(d, unknownZone, knownZone)
		time.Sleep(24 * time.Hour)
		f.expect("a", "set alarm 1@11 2@09")
		testutil.Equal(t, len(f.stuck()), 0)
	})
}

func TestAHostThatCanReadTheScheduleDropsItsStuckOccurrence(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.changeZone(f.meetUnknownZone(), unknownZone, knownZone)
		testutil.OK(t, f.onlyStuck().Drop(f.Ctx))
		time.Sleep(24 * time.Hour)
		f.expect("a", "set alarm 2@09")
		testutil.Equal(t, len(f.stuck()), 0)
	})
}

func TestWhatOverwritesADamagedRecordLeavesNothingOfItsReminders(t *testing.T) {
	key := records.At("journal", "a").Entity()
	for name, overwrite := range map[string]func(*fixture) error{
		"Purge": func(f *fixture) error { return f.kind.Purge(f.Ctx, "a") },
		"Replace": func(f *fixture) error {
			stored := testutil.Must(f.disk.Backend.Get(context.Background(), []storage.Key{key}))
			return repair.Replace(f.Ctx, "journal", "a", []byte(`{"Lines": ["new"]}`), stored[0].Version)
		},
	} {
		t.Run(name, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) {
				remind := func(turn *journalTurn, line string) error {
					if line == "parked" {
						return &eventbus.Failure{Code: 400}
					}
					testutil.OK(t, f.act.Remind(turn, "now", time.Now(), "parked"))
					return f.add.Remind(turn, "later", fromNow(time.Hour), strings.Repeat("x", 200))
				}
				d := f.serve(remind)
				neighbour := "b"
				for i := 0; records.ShardOf(neighbour) != records.ShardOf("a"); i++ {
					neighbour = strconv.Itoa(i)
				}
				f.do(neighbour, "set")
				time.Sleep(time.Second)
				kept := f.disk.leftOver()
				f.do("a", "set")
				time.Sleep(time.Second)
				testutil.Equal(t, f.disk.leftOver(), kept+3)
				f.undeploy(d)
				f.disk.overwrite(key, "\xff")

				f.serve(remind)
				testutil.OK(t, overwrite(f))
				testutil.Equal(t, f.disk.leftOver(), kept)
				testutil.Equal(t, f.onlyStuck().Key, neighbour)
			})
		})
	}
}

// contestedFeed is a store in which another writer gets to a feed's record ahead of each commit.
type contestedFeed struct{ storage.Backend }

func (s contestedFeed) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	key := records.FeedKey("journal", "copy")
	if slices.ContainsFunc(writes, func(w storage.Write) bool { return w.Key == key }) {
		testutil.Must(s.Backend.Commit(ctx, []storage.Write{storage.Put(key, []byte("\xff"))}))
	}
	return s.Backend.Commit(ctx, writes)
}

func TestAFeedsRecordThatKeepsChangingIsGivenUpAfterPauses(t *testing.T) {
	disk := &faultyStore{Backend: contestedFeed{storage.NewMemory()}}
	runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
		var c follower
		began := time.Now()
		testutil.Is(t, testutil.Err(deploy.Func(f.Ctx, f.host(nil, c.feed(nil)))), storage.ErrConflict)
		testutil.Equal(t, time.Since(began) > time.Second, true)
		began = time.Now()
		testutil.Is(t, f.kind.DropFeed(f.Ctx, "copy"), storage.ErrConflict)
		testutil.Equal(t, time.Since(began) > time.Second, true)
	})
}

// fullAtFirst is a store that refuses shapes until it has room.
type fullAtFirst struct {
	storage.Backend
	hasRoom *atomic.Bool
}

func (s fullAtFirst) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	if !s.hasRoom.Load() && slices.ContainsFunc(writes, func(w storage.Write) bool { return w.Key.Table == storage.Kinds }) {
		return 0, errDiskFull
	}
	return s.Backend.Commit(ctx, writes)
}

func TestACallerTriesAgainToStoreTheShapeOfItsBody(t *testing.T) {
	put := entity.NewMethod[order, int](durableJournals.kind, "put")
	for name, call := range map[string]func(*fixture){
		"Send": func(f *fixture) { _ = put.Send(f.Ctx, "a", order{1}) }, // it may fail with the shape
		"Request": func(f *fixture) {
			d := f.Deploy(func(ctx *vertigo.Context) error { return f.kind.Host(ctx) })
			testutil.Is(f.t, testutil.Err(put.Request(f.Ctx, "a", order{1})), eventbus.ErrNoHandlers)
			f.undeploy(d)
		},
	} {
		t.Run(name, func(t *testing.T) {
			hasRoom := new(atomic.Bool)
			disk := &faultyStore{Backend: fullAtFirst{storage.NewMemory(), hasRoom}}
			runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
				call(f)
				testutil.Equal(t, len(disk.keysIn(storage.Kinds)), 0)
				hasRoom.Store(true)
				call(f)
				isOfBody := func(key storage.Key) bool { return strings.Contains(disk.valueOf(key), "Total") }
				testutil.Equal(t, slices.ContainsFunc(disk.keysIn(storage.Kinds), isOfBody), true)
			})
		})
	}
}
