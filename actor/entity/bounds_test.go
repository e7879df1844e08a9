package entity_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAKeyIsUpTo512BytesOfAnyValue(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(f.reminder, entity.IdleAfter(time.Hour))
		for _, key := range []string{"\x00", "\xff\xfe", "a.b *>", strings.Repeat("\xff", 512)} {
			testutil.OK(t, f.add.Send(f.Ctx, key, "sent"))
			f.do(key, "r=2m")
			time.Sleep(2 * time.Minute)
			f.expect(key, "sent r=2m")
		}
		for _, key := range []string{"", strings.Repeat("x", 513)} {
			testutil.Says(t, f.try(key, "x"), "1 to 512 bytes")
			testutil.Is(t, f.add.Send(f.Ctx, key, "x"), entity.ErrInvalid)
		}
	})
}

func TestBadOptionsAndContextsAreRefused(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(f.reminder)
		testutil.Says(t, f.try("a", "r=", entity.ID("")), "ID")
		testutil.Is(t, f.try("a", "r=", entity.ID(strings.Repeat("x", 513))), entity.ErrInvalid)
		testutil.Says(t, f.try("a", "r=", eventbus.LocalOnly()), "LocalOnly")
		testutil.Is(t, f.try("a", "r=", eventbus.Header("h", strings.Repeat("x", 64<<10))), eventbus.ErrTooLarge)
		testutil.Says(t, f.try("a", "=1s"), "name of a reminder")
		testutil.Says(t, f.try("a", strings.Repeat("x", 201)+"=1s"), "name of a reminder")
		testutil.Says(t, testutil.Err(f.add.Request(context.Background(), "a", "x")), "context")
		testutil.Says(t, f.outcome(f.add.RequestAsync(context.Background(), "a", "x")), "context")
		testutil.Says(t, entity.Method[journal, string, int]{}.Send(f.Ctx, "a", "x"), "not made by NewMethod")
	})
}

func TestAStateABodyAndAReplyMayEachHave512KiB(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		echo := entity.NewMethod[int, string](f.kind, "echo")
		f.serve(func(turn *journalTurn, line string) error {
			turn.State.Lines = nil
			return f.add.Remind(turn, "r", time.Now(), line+"x")
		}, echo.Handle(func(turn *journalTurn, n int) (string, error) {
			return strings.Repeat("x", n), testutil.Err(addLine(turn, "echoed"))
		}))
		most := strings.Repeat("x", 512<<10-len(`""`))
		failsWith(t, f.try("a", most+"x"), eventbus.ErrTooLarge, false)
		failsWith(t, f.add.Send(f.Ctx, "a", most+"x"), eventbus.ErrTooLarge, false)
		testutil.Says(t, f.try("a", most), "the body has")
		testutil.Says(t, testutil.Err(f.add.Request(f.Ctx, "a", most)), "the state has")
		testutil.Says(t, testutil.Err(echo.Request(f.Ctx, "a", len(most)+1)), "the reply has")
		testutil.Equal(t, len(testutil.Must(echo.Request(f.Ctx, "a", len(most)))), len(most))
		f.expect("a", "echoed")
		testutil.Must(f.add.Request(f.Ctx, "b", most[len(`{"Lines":[]}`):]))
	})
}

func TestAKeysQueueAndAHostsQueueAreBoundedApart(t *testing.T) {
	runVolatile(t, func(t *testing.T, f *fixture) {
		const perKey = 16_384
		f.serve(sleeper)
		for _, key := range []string{"a", "b", "c", "d"} {
			f.begin(key, "1s")
		}
		fill := func(key string) (accepted int, err error) {
			for ; ; accepted++ {
				if err = f.add.Send(f.Ctx, key, ""); err != nil {
					failsWith(t, err, eventbus.ErrFull, false)
					return accepted, err
				}
			}
		}
		for _, key := range []string{"a", "b", "c"} {
			accepted, err := fill(key)
			testutil.Equal(t, accepted, perKey)
			testutil.Says(t, err, "the key has")
		}
		accepted, err := fill("d")
		testutil.Says(t, err, "the host has")
		failsWith(t, f.try("e", "0s"), eventbus.ErrFull, false)
		time.Sleep(2 * time.Second)
		testutil.Equal(t, f.do("d", "0s"), 1+accepted+1)
	})
}

func TestAnEntityMayHaveAThousandReminders(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) (err error) {
			if line != "fill" {
				return f.reminder(turn, line)
			}
			for i := 0; i < 1000 && err == nil; i++ {
				err = f.add.Remind(turn, strconv.Itoa(i), fromNow(time.Hour), "x")
			}
			return err
		})
		f.do("a", "fill")
		testutil.Is(t, f.try("a", "more=1s"), eventbus.ErrFull)
		f.do("a", "7=1s")
		time.Sleep(time.Second)
		f.expect("a", "fill 7=1s")
		f.do("a", "more=1s")
	})
}

func TestATurnMaySendTenThousandMessages(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		sent := 0
		f.serve(func(turn *journalTurn, _ string) error {
			for ; ; sent++ {
				if err := volatileJournals.add.Send(turn, "b", ""); err != nil {
					return err
				}
			}
		})
		testutil.Is(t, f.try("a", "x"), eventbus.ErrFull)
		testutil.Equal(t, sent, 10_000)
	})
}

func TestATurnMaySend32MiB(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		sent, body := 0, strings.Repeat("x", 512<<10-len(`""`))
		f.serve(func(turn *journalTurn, _ string) error {
			for ; ; sent++ {
				if err := f.add.Send(turn, strconv.Itoa(sent), body); err != nil {
					return err
				}
			}
		})
		testutil.Is(t, f.try("a", "x"), eventbus.ErrFull)
		testutil.Equal(t, sent, 64)
		testutil.Equal(t, len(f.keys()), 0)
	})
}

func TestAHostQueues256MiB(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		f.begin("a", "2s")
		body := strings.Repeat("x", 512<<10-len(`""`))
		var waiting []*future.Future[int]
		for range 512 {
			waiting = append(waiting, f.add.RequestAsync(f.Ctx, "a", body, eventbus.Timeout(time.Second)))
		}
		err := f.try("b", "0s")
		failsWith(t, err, eventbus.ErrFull, false)
		testutil.Says(t, err, "MaxBytes of 268435456")
		for _, reply := range waiting {
			testutil.Is(t, f.outcome(reply), eventbus.ErrTimeout)
		}
		time.Sleep(2 * time.Second)
		f.do("b", "0s")
	})
}

func TestIdleEntitiesLeaveMemoryTheLongestIdleFirst(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(sleeper, entity.MaxActive(2))
		loads := func(keys ...string) int64 {
			synctest.Wait()
			before := f.disk.reads.Load()
			for _, key := range keys {
				f.do(key, "1ms")
				synctest.Wait()
			}
			return f.disk.reads.Load() - before
		}
		testutil.Equal(t, loads("a", "b", "a", "c"), 3)
		testutil.Equal(t, loads("a", "c"), 0)
		testutil.Equal(t, loads("b"), 1)
		for _, idle := range []time.Duration{2 * time.Minute, time.Second} {
			loads("b")
			time.Sleep(idle - 1)
			testutil.Equal(t, loads("b"), 0)
			time.Sleep(idle)
			testutil.Equal(t, loads("b"), 1)
			testutil.OK(t, f.replace(d, f.host(sleeper, entity.IdleAfter(time.Second))))
		}
		f.expect("a", "1ms 1ms 1ms")
	})
}

func TestAFurtherEntityIsRefusedWhileMaxActiveAreBusy(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper, entity.MaxActive(2))
		f.begin("a", "1s")
		f.begin("b", "1s")
		err := f.try("c", "0s")
		failsWith(t, err, eventbus.ErrFull, false)
		testutil.Says(t, err, "MaxActive")
		f.do("a", "0s")
		f.do("c", "0s")
	})
}

func TestAnOverloadedKeyStillAnswersAtItsOwnPace(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		var answered atomic.Int32
		for range 600 { // three times what it can do in 20 s
			f.act.RequestAsync(f.Ctx, "a", "100ms", eventbus.Timeout(time.Second)).OnComplete(func(_ int, err error) {
				if err == nil {
					answered.Add(1)
				}
			})
			time.Sleep(time.Second / 30)
		}
		if n := answered.Load(); n < 170 {
			t.Errorf("only %d of a possible 200 were answered", n)
		}
	})
}
