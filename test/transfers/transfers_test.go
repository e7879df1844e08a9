package transfers

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var schedules = flag.Int("schedules", 10, "how many schedules each scenario must pass")

// scenario is what goes wrong: a fault that strikes four times, and the chances of others all along.
type scenario struct {
	name            string
	fault           func(*world)
	crashes, failed float64
	unnoticed       bool // no request may fail
	options         []deploy.Option
}

var (
	reboots   = scenario{name: "reboots", fault: (*world).reboot}
	scenarios = []scenario{
		{name: "no faults", fault: func(*world) {}, unnoticed: true},
		{name: "failed commits", fault: func(*world) {}, failed: 0.4},
		{name: "crashes", fault: (*world).crash, crashes: 0.1},
		{name: "replacements", fault: (*world).replace, unnoticed: true},
		reboots,
		{name: "reboots in recovery", fault: (*world).rebootTwice, failed: 0.1},
		{name: "reboots in replacements", fault: (*world).rebootInAReplace, crashes: 0.03, failed: 0.1},
		{name: "everything", fault: (*world).everything, crashes: 0.05, failed: 0.2},
		{name: "everything on workers", fault: (*world).everything, crashes: 0.05, failed: 0.2, options: []deploy.Option{deploy.Worker()}},
	}
)

func (s scenario) play(t *testing.T, k *actortest.Kit, planted bug) *world {
	w := newWorld(t, k, planted, s.options)
	k.MayFailCommits(s.failed)
	w.mayCrash(s.crashes)
	w.run(s.fault)
	w.audit()
	return w
}

func TestMoneyMovesExactlyOnceAndInOrder(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			retried, spread := false, false
			actortest.Explore(t, short.Size(*schedules, 2), func(t *testing.T, k *actortest.Kit) {
				w := s.play(t, k, noBug)
				retried = retried || slices.ContainsFunc(w.orders, func(o *order) bool { return o.tries > 1 })
				spread = spread || w.seen.instances[0] && w.seen.instances[1]
			})
			if s.unnoticed && retried {
				t.Error("a request failed")
			} else if os.Getenv("VERTIGO_SEED") == "" && !short.On() && (!s.unnoticed && !retried || !spread) {
				t.Errorf("the scenario is too gentle: a client retried is %v, and two instances had turns is %v", retried, spread)
			}
		})
	}
}

// history is all that the seed should fix.
func (w *world) history() string {
	var text strings.Builder
	for _, o := range w.orders {
		fmt.Fprintln(&text, o.Name, o.tries, o.answered, o.accepted)
	}
	for _, key := range keys {
		fmt.Fprintln(&text, key, testutil.Must(statement.Request(w.k.Context(), key, struct{}{})))
	}
	return fmt.Sprint(&text, w.seen.turns, " turns")
}

func TestASeedGivesTheSameHistory(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var histories [2][]string
			for i := range histories {
				actortest.Explore(t, short.Size((*schedules+2)/3, 1), func(t *testing.T, k *actortest.Kit) {
					histories[i] = append(histories[i], s.play(t, k, noBug).history())
				})
			}
			for i, first := range histories[0] {
				if second := histories[1][i]; second != first {
					t.Fatalf("schedule %d gave\n%s\nand then\n%s", i+1, first, second)
				}
			}
		})
	}
}

// planted has what the audit says of each bug.
var planted = map[bug]string{
	creditByRequest:  "money is not conserved",
	creditOutOfTurn:  ", and that got", // a credit comes twice, or out of order once its wallet has another instance
	feeByTimer:       "has 0 reminders counted",
	retryWithoutID:   "happened 2 times",
	depositWithoutID: "teller sent ada",
}

// A test that must fail runs in a process of its own, which this variable tells which bug to plant.
const bugVariable = "TRANSFERS_BUG"

// deploymentID is random, and so is the one thing in a report that a replay changes.
var deploymentID = regexp.MustCompile(` deployment=[-0-9a-f]+`)

func runAlone(t *testing.T, test string, b bug, count int, env ...string) string {
	t.Helper()
	output := child.FailingTest(t, test, count, append(env, bugVariable+"="+string(b))...)
	return deploymentID.ReplaceAllString(output, "")
}

func TestExploreFindsPlantedBugsAndTheSeedReplaysThem(t *testing.T) {
	if b := bug(os.Getenv(bugVariable)); b != noBug {
		actortest.Explore(t, 300, func(t *testing.T, k *actortest.Kit) { reboots.play(t, k, b) })
		return
	}
	const replays = 3
	test, report := t.Name(), regexp.MustCompile(`(?s)--- FAIL[^\n]*\n(.*?(VERTIGO_SEED=\d+))`)
	for b, finding := range planted {
		t.Run(string(b), func(t *testing.T) {
			t.Parallel()
			found := report.FindStringSubmatch(runAlone(t, test, b, 1))
			t.Log(found[2])
			testutil.Has(t, found[1], finding, "what led up to it")
			again := report.FindAllStringSubmatch(runAlone(t, test, b, replays, found[2]), -1)
			testutil.Equal(t, len(again), replays)
			for _, replay := range again {
				if replay[1] != found[1] {
					t.Fatalf("a replay differs:\n%s\nfrom the first failure:\n%s", replay[1], found[1])
				}
			}
		})
	}
}

// So it takes the faults to find them.
func TestPlantedBugsPassWithoutFaults(t *testing.T) {
	for b := range planted {
		t.Run(string(b), func(t *testing.T) {
			actortest.Run(t, func(t *testing.T, k *actortest.Kit) { scenarios[0].play(t, k, b) })
		})
	}
}
