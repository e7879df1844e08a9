package compat

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/compat/control"
	"github.com/vertigo/vertigo/test/internal/build"
)

type version string

const (
	firstRelease version = "first"
	released     version = "released"
	current      version = "current"
)

var programDir string

var programs = sync.OnceValues(func() (map[version]string, error) {
	old, err := build.Released(programDir, "test/compat/node", "test/compat/control")
	if err != nil {
		return nil, err
	}
	fresh, err := build.Current(programDir, "test/compat/node")
	return map[version]string{released: old, current: fresh}, err
})

func TestMain(m *testing.M) {
	programDir = testutil.Must(os.MkdirTemp("", "compat"))
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(programDir)
		os.Exit(code)
	}))
}

// bothWays runs a test with each version in the first part.
func bothWays(t *testing.T, test func(t *testing.T, s *site, first, second version)) {
	t.Parallel()
	_, err := programs()
	build.Require(t, err)
	for first, second := range map[version]version{released: current, current: released} {
		t.Run(fmt.Sprint(first, " to ", second), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t), first, second)
		})
	}
}

// site is a NATS server and its nodes. They share one pipe, so their events come in their true order.
type site struct {
	t        *testing.T
	programs map[version]string
	url      string
	output   *os.File
	events   testutil.List[control.Event]
	commands int
}

func newSite(t *testing.T) *site {
	built, err := programs()
	build.Require(t, err)
	server := testutil.Must(embedded.Start(t.TempDir(), embedded.Logger(slog.New(slog.DiscardHandler))))
	lines, output, err := os.Pipe()
	testutil.OK(t, err)
	s := &site{t: t, programs: maps.Clone(built), url: server.URL(), output: output}
	var reader sync.WaitGroup
	reader.Go(func() {
		for in := bufio.NewScanner(lines); in.Scan(); {
			var e control.Event
			if err := json.Unmarshal(in.Bytes(), &e); err != nil || e.Kind == control.Fault {
				t.Errorf("a node printed %s", in.Bytes())
			}
			s.events.Add(e)
		}
	})
	t.Cleanup(func() {
		err := output.Close()
		reader.Wait()
		testutil.OK(t, errors.Join(err, lines.Close(), server.Close()))
	})
	return s
}

// all returns the events of one kind and name so far.
func (s *site) all(kind, name string) []control.Event {
	return slices.DeleteFunc(s.events.All(), func(e control.Event) bool { return e.Kind != kind || e.Name != name })
}

// await waits until count events match, and returns all that do.
func (s *site) await(what string, count int, matches func(control.Event) bool) (found []control.Event) {
	s.t.Helper()
	for {
		events := s.events.All()
		total := len(events)
		if found = slices.DeleteFunc(events, func(e control.Event) bool { return !matches(e) }); len(found) >= count {
			return found
		}
		s.events.Await(quiet{s.t}, fmt.Sprintf("%s, after %d of %d,", what, len(found), count), func(control.Event) bool { return s.events.Len() > total })
	}
}

// quiet cuts short a failure that would list thousands of events.
type quiet struct{ *testing.T }

func (q quiet) Fatalf(format string, args ...any) {
	q.Helper()
	q.T.Fatalf("%.2000s", fmt.Sprintf(format, args...))
}

type node struct {
	site    *site
	name    string
	process *child.Process
	killed  bool
}

// start returns once the node has joined the cluster. It is closed with the test at the latest.
func (s *site) start(v version, name string) *node {
	s.t.Helper()
	n := &node{site: s, name: name, process: testutil.Must(child.Start(s.output, s.t.Output(), s.programs[v], name, s.url))}
	s.t.Cleanup(n.close)
	n.call(control.Command{Do: "stats"})
	return n
}

// close ends the node cleanly, and checks that it understood all that it was ever sent.
func (n *node) close() {
	t := n.site.t
	t.Helper()
	if n.killed {
		return
	}
	testutil.OK(t, n.process.Stop(testutil.Patience))
	testutil.Equal(t, n.name+": "+n.await(control.Closed, "", 1)[0].Text, n.name+": malformed 0")
}

func (n *node) kill() {
	n.killed = true
	n.process.Kill()
}

// call runs a command, and returns its result.
func (n *node) call(c control.Command) string {
	s := n.site
	s.t.Helper()
	s.commands++
	c.ID = s.commands
	testutil.OK(s.t, n.process.Tell(c))
	return s.await(fmt.Sprintf("%s's result of %+v", n.name, c), 1, func(e control.Event) bool { return e.ID == c.ID })[0].Text
}

func (n *node) expect(c control.Command, want string) {
	n.site.t.Helper()
	if got := n.call(c); got != want {
		n.site.t.Errorf("%s: %+v gave %q, want %q", n.name, c, got, want)
	}
}

// do runs a command that has no result.
func (n *node) do(c control.Command) {
	n.site.t.Helper()
	n.expect(c, "")
}

func (n *node) await(kind, name string, count int) []control.Event {
	n.site.t.Helper()
	return n.site.await(fmt.Sprint(n.name, "'s ", kind, " ", name), count, func(e control.Event) bool {
		return e.Node == n.name && e.Kind == kind && e.Name == name
	})
}
