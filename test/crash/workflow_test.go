package crash

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
)

const (
	deadlyStatus = 86
	// maxDeaths is the one that comes unannounced, and the three after which a run is parked.
	maxDeaths = 4
)

// lives are the processes of the program deadly on one store, one after another.
type lives struct {
	t            *testing.T
	program, dir string
	flags        []string
	all          []*process
	asked        int // of the last
}

func (l *lives) last() *process { return l.all[len(l.all)-1] }

func (l *lives) begin(flags ...string) {
	l.flags, l.asked = flags, 0
	l.all = append(l.all, runProgram(l.t, l.program, append([]string{"-data", l.dir}, flags...)...))
}

func (l *lives) stop() {
	l.t.Helper()
	err := l.last().Stop(testutil.Patience)
	if err != nil {
		l.t.Fatalf("the program did not stop cleanly: %v:\n%s", err, l.said())
	}
}

func (l *lives) said() string {
	var text strings.Builder
	for i, p := range l.all {
		fmt.Fprintf(&text, "-- process %d\n%s", i, p.said())
	}
	return text.String()
}

// ask reports false if the deadly step has ended the process first.
func (l *lives) ask(action, key string) (answer string, alive bool) {
	l.t.Helper()
	p := l.last()
	l.asked++
	line := regexp.MustCompile(fmt.Sprintf(`answer %d: (.*)\n`, l.asked))
	_ = p.Tell([2]string{action, key}) // it fails if the process has gone, which the log tells better
	err := p.log.Await(p.Process, testutil.Patience, line.MatchString)
	if err == nil {
		return line.FindStringSubmatch(p.said())[1], true
	}
	p.Kill()
	if p.ExitCode() != deadlyStatus {
		l.t.Fatalf("%s of %s had no answer: %v:\n%s", action, key, err, l.said())
	}
	return "", false
}

func (l *lives) expect(action, key string, parts ...string) {
	l.t.Helper()
	answer, alive := l.ask(action, key)
	if !alive {
		l.t.Fatalf("the deadly step has run, before the answer to %s of %s:\n%s", action, key, l.said())
	}
	testutil.Has(l.t, answer, parts...)
}

// awaitDeath replaces the process once the deadly step has ended it.
func (l *lives) awaitDeath() {
	l.t.Helper()
	l.ask("await", "deadly")
	testutil.Has(l.t, l.last().said(), "deadly tries deadly")
	l.begin(l.flags...)
}

// awaitParking follows the first death, and replaces each process that dies.
func (l *lives) awaitParking() {
	l.t.Helper()
	deaths := 1
	for end := time.Now().Add(2 * testutil.Patience); deaths <= maxDeaths && time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		status, alive := l.ask("status", "deadly")
		if strings.HasPrefix(status, "parked") {
			testutil.Has(l.t, status, "the process has died")
			l.t.Logf("parked after %d deaths", deaths)
			return
		}
		if !alive {
			deaths++
			l.begin(l.flags...)
		}
	}
	l.t.Fatalf("the run is not parked after %d deaths:\n%s", deaths, l.said())
}

// staysParked gives a new process time to try the run, by waiting for another that sleeps.
func (l *lives) staysParked() {
	l.t.Helper()
	l.begin(l.flags...)
	witness := fmt.Sprint("witness-", len(l.all))
	l.expect("start", witness)
	l.expect("await", witness, "done")
	l.expect("status", "deadly", "parked")
	testutil.Equal(l.t, strings.Contains(l.last().said(), "deadly tries"), false)
}

func TestAStepThatKillsTheProcessParksOnlyItsOwnRun(t *testing.T) {
	deadly, err := build.Current(t.TempDir(), "test/crash/deadly")
	testutil.OK(t, err)
	for name, tryAgain := range map[string]func(l *lives, version string, flags ...string){
		"a new version": func(l *lives, version string, flags ...string) { l.begin(append(flags, "-version", version)...) },
		"a retry": func(l *lives, _ string, flags ...string) {
			l.begin(flags...)
			l.ask("retry", "deadly")
		},
	} {
		t.Run("until "+name, func(t *testing.T) {
			t.Parallel()
			l := &lives{t: t, program: deadly, dir: t.TempDir()}
			l.begin()
			innocents := []string{"sleeping", "slow", "quick"}
			for _, key := range innocents {
				l.expect("start", key)
			}
			l.ask("start", "deadly")
			l.awaitDeath()
			l.awaitParking()
			for _, key := range innocents {
				l.expect("await", key, "done") // which a parked one would never be
			}

			l.stop()
			l.begin() // a new host gives it one more chance
			l.awaitDeath()
			l.awaitParking()
			l.last().Kill()
			l.staysParked()
			l.stop()
			l.staysParked()
			l.stop()

			tryAgain(l, "1")
			l.awaitDeath()
			l.awaitParking()
			l.stop()
			tryAgain(l, "2", "-mended")
			l.expect("await", "deadly", "done")
			l.stop()
			testutil.Equal(t, strings.Count(l.said(), "deadly tries first"), 1)
		})
	}
}
