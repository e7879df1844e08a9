package actortest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

const maxDescribed = 20

var (
	bubbleMark = regexp.MustCompile(`synctest bubble \d+`)
	// ourFrame matches the functions of Vertigo's library, of its engine and of Go's own machinery.
	ourFrame = regexp.MustCompile(`^(created by )?((runtime|iter|sync|time|testing|internal|context|github\.com/asynkron)[./]|` +
		regexp.QuoteMeta(reflect.TypeFor[vertigo.Runtime]().PkgPath()) +
		`(/(actor|actor/actortest|context|context/future|deploy|eventbus|scheduler|internal/(backoff|core|executor|reply|timer|writebuf)))?\.)`)
)

func ownBubble() string {
	var heading [96]byte
	return string(bubbleMark.Find(heading[:runtime.Stack(heading[:], false)]))
}

// goroutine is one entry of a stack dump.
type goroutine struct {
	id    int64
	state string
	stack string
}

// goroutines returns those of the kit's bubble.
func (k *Kit) goroutines() []goroutine {
	var found []goroutine
	for stack := range strings.SplitSeq(string(stats.AllStacks()), "\n\n") {
		heading, _, _ := strings.Cut(stack, "\n")
		g := goroutine{stack: stack}
		if mark := k.bubble.Load(); mark != nil && bubbleMark.FindString(heading) == *mark {
			_, _ = fmt.Sscanf(heading, "goroutine %d", &g.id) // an id of zero matches nothing
			_, g.state, _ = strings.Cut(heading, "[")
			g.state = g.state[:strings.IndexAny(g.state+",", ",(")]
			found = append(found, g)
		}
	}
	return found
}

// userCall returns the innermost place in the user's code, and the function that it calls there, if any.
func (g goroutine) userCall() (place, called string) {
	lines := strings.Split(g.stack, "\n")
	for i := 1; i+1 < len(lines); i += 2 {
		if !ourFrame.MatchString(lines[i]) {
			place, _, _ = strings.Cut(strings.TrimSpace(lines[i+1]), " +0x")
			return filepath.Base(place), called
		}
		called = lines[i][:max(0, strings.LastIndex(lines[i], "("))]
		called = strings.TrimSuffix(called, "[...]")
		called = called[strings.LastIndex(called, ".")+1:]
	}
	return "", ""
}

// waitEndsByItself reports whether the test function sleeps or waits for something with a timeout.
func (k *Kit) waitEndsByItself() bool {
	k.mu.Lock()
	id := k.testGoroutine
	k.mu.Unlock()
	return slices.ContainsFunc(k.goroutines(), func(g goroutine) bool {
		_, called := g.userCall()
		return g.id == id && slices.Contains([]string{"Sleep", "Request", "Converse", "SendWait"}, called)
	})
}

// describeWaits says who waits for what. Every other goroutine of the bubble is blocked.
func (k *Kit) describeWaits() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	var lines []string
	for _, g := range k.goroutines() {
		place, called := g.userCall()
		if place == "" {
			continue
		}
		who, what := "a goroutine", cmp.Or(called, strings.TrimSpace(g.state))
		if owner := cmp.Or(core.ContextOf(executor.OwnerOf(g.id)), core.WorkingFor(g.id)); owner != nil || g.id == k.testGoroutine {
			who = nameOf(owner)
		}
		if slices.Contains([]string{"Request", "Converse", "SendWait", "Next"}, called) {
			what = fmt.Sprintf("%s on %q", called, k.trace.asked[g.id])
		}
		lines = append(lines, fmt.Sprintf("%s waits in %s, at %s", who, what, place))
	}
	slices.Sort(lines)
	lines = slices.Compact(lines)
	return strings.Join(lines[:min(len(lines), maxDescribed)], "\n")
}

func (k *Kit) userStacks() string {
	var stacks []string
	for _, g := range k.goroutines() {
		if place, _ := g.userCall(); place != "" && len(stacks) < maxDescribed {
			stacks = append(stacks, g.stack)
		}
	}
	return strings.Join(stacks, "\n\n")
}

func (k *Kit) describeHang() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return fmt.Sprintf("actortest: one step has taken over %v of real time. Something spins, does real I/O, or waits "+
		"for a mutex, perhaps one that is held across a wait or a send.\n\n%s\n\nwhat led up to it:\n%s",
		time.Duration(k.patience.Load()), k.userStacks(), &k.trace)
}
