package testbroker

import (
	"bufio"
	"fmt"
	"strings"
	"syscall"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// runBinary runs the server as a child process, whose log says where it listens and when it has reloaded.
func (b *Broker) runBinary(binary, file string) {
	p := child.Command{Program: binary, Args: []string{"-c", file}, Stderr: child.Pipe}.StartFor(b.t)

	addresses, reloads, ended := make(chan string, 1), make(chan error, 1), make(chan struct{})
	var last string // belongs to the reader until it closes addresses
	go func() {
		defer close(ended)
		defer close(addresses)
		for lines := bufio.NewScanner(p.Output()); lines.Scan(); {
			last = lines.Text()
			if _, address, ok := strings.Cut(last, "Listening for client connections on "); ok {
				addresses <- address
			} else if strings.Contains(last, "Reloaded server configuration") {
				reloads <- nil
			} else if strings.Contains(last, "Failed to reload") {
				reloads <- fmt.Errorf("%s: %s", binary, last)
			}
		}
	}()
	b.stop = func() {
		p.Kill()
		<-ended
	}
	b.t.Cleanup(b.stop)
	b.reload = func() error {
		if err := p.Signal(syscall.SIGHUP); err != nil {
			return err
		}
		return testutil.Receive(b.t, reloads)
	}
	address := testutil.Receive(b.t, addresses)
	if address == "" {
		b.t.Fatalf("%s ended: %s", binary, last)
	}
	b.url = "nats://" + address
}
