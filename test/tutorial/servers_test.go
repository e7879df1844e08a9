package tutorial

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var announcement = regexp.MustCompile(`(?m)^process (\d+) serves on (127\.0\.0\.1:(\d+))\n`)

// server is one run of a step's program.
type server struct {
	*child.Process
	pagePID, pageAddress string
	pid, address         string // set once it serves
	log                  child.Log
}

// start does not wait for the server, since a cluster's first node serves only once the others have started.
func (sh *shell) start(c command, args []string) {
	promised := announcement.FindStringSubmatch(c.prints + "\n")
	if promised == nil || promised[0] != c.prints+"\n" {
		sh.t.Fatalf("a server does not print %q", c.prints)
	}
	s := &server{pagePID: promised[1], pageAddress: "localhost:" + promised[3]}
	for pair := range slices.Chunk(args, 2) {
		switch pair[0] {
		case "-listen":
			testutil.Equal(sh.t, pair[1], s.pageAddress)
			pair[1] = "127.0.0.1:0"
		case "-data":
			pair[1] = filepath.Join(sh.dir, pair[1])
		case "-cluster", "-peers":
			pair[1] = sh.route(pair[1])
		default:
			sh.t.Fatalf("the test does not know the flag %s", pair[0])
		}
	}
	if !slices.Contains(args, "-listen") {
		sh.t.Fatalf("%s needs -listen, for the test to give it a free port", c.line)
	}
	s.Process = child.Command{Program: sh.build(), Args: args, Stdout: &s.log, Stderr: &s.log}.StartFor(sh.t)
	sh.t.Cleanup(func() {
		s.Kill()
		sh.t.Logf("process %s said:\n%s", s.pagePID, s.log.String())
	})
	sh.servers = append(sh.servers, s)
}

// route gives each of the page's cluster addresses a free port. Those are below the range that the system deals
// out, so that no connection takes one while its node is down.
func (sh *shell) route(list string) string {
	addresses := strings.Split(list, ",")
	for i, address := range addresses {
		for try := 0; sh.routes[address] == ""; try++ {
			port := 20000 + 10*rand.IntN(1000) + len(sh.routes) // the last digit keeps the nodes apart
			if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
				sh.routes[address] = fmt.Sprint("localhost:", port)
				testutil.OK(sh.t, l.Close())
			} else if try == 100 {
				sh.t.Fatal(err)
			}
		}
		addresses[i] = sh.routes[address]
	}
	return strings.Join(addresses, ",")
}

// awaitServers waits until every server has announced itself, and fails if one has ended.
func (sh *shell) awaitServers() {
	for end := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		ready := true
		for _, s := range sh.servers {
			select {
			case <-s.Exited():
				sh.t.Fatalf("process %s ended by itself", s.pagePID)
			default:
			}
			if match := announcement.FindStringSubmatch(s.log.String()); match != nil {
				s.pid, s.address = match[1], match[2]
				continue
			}
			ready = false
			if time.Now().After(end) {
				sh.t.Fatalf("process %s did not start", s.pagePID)
			}
		}
		if ready {
			return
		}
	}
}

func (sh *shell) find(what string, is func(*server) bool) int {
	sh.awaitServers()
	i := slices.IndexFunc(sh.servers, is)
	if i < 0 {
		sh.t.Fatalf("the page has no running server for %s", what)
	}
	return i
}

func (sh *shell) serverAt(pageAddress string) *server {
	return sh.servers[sh.find(pageAddress, func(s *server) bool { return s.pageAddress == pageAddress })]
}

func (sh *shell) kill(pagePID string) {
	i := sh.find(pagePID, func(s *server) bool { return s.pagePID == pagePID })
	sh.servers[i].Kill()
	sh.servers = slices.Delete(sh.servers, i, i+1)
}

// interruptAll is Ctrl-C in each terminal, one after the other.
func (sh *shell) interruptAll() {
	sh.awaitServers()
	if runtime.GOOS == "windows" {
		return // it has no such signal to send, so the clean-up kills them
	}
	for _, s := range sh.servers {
		testutil.Equal(sh.t, s.pid, strconv.Itoa(s.PID())) // the reader kills the number that it prints
		testutil.OK(sh.t, s.Signal(os.Interrupt))
		if err := s.Stop(patience); err != nil {
			sh.t.Errorf("process %s did not stop cleanly: %v", s.pagePID, err)
		}
	}
}
