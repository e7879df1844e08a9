package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"
)

// The server has no events for its routes, so they are known by the formats that it logs.
const (
	routeFailed  = "Error trying to connect to route"
	routeCreated = "Route connection created (%s)" // after the address that was dialled
	routeBroken  = "Error flushing: %v"            // a write met a peer that had just stopped
)

// writeFailed ends the format with which a file store, a stream or a Raft group says that it has stopped for good.
const writeFailed = "ritical write error: %v"

// startGrace is how long after a start it is no news that a peer cannot be reached: a cluster's servers never start
// at the same instant. The server dials again each second, so one that stays down is logged after it.
const startGrace = 5 * time.Second

// logAdapter passes the server's warnings and errors on. A fatal one fails Start, and never ends the process.
type logAdapter struct {
	logger  *slog.Logger
	fatal   chan error
	started time.Time
	failed  chan error // has the first write error after which JetStream writes no more

	mu   sync.Mutex
	down map[string]bool // the addresses, and the names that did not resolve, that have been logged as unreachable
}

func (l *logAdapter) Debugf(string, ...any) {}
func (l *logAdapter) Tracef(string, ...any) {}

func (l *logAdapter) Noticef(format string, args ...any) {
	if !strings.HasSuffix(format, routeCreated) {
		return
	}
	route := fmt.Sprint(args...)
	name, _, _ := net.SplitHostPort(route)
	address, _, _ := strings.Cut(format, " ")
	byName, byAddress := l.mark(name, false), l.mark(strings.ReplaceAll(address, "%%", "%"), false)
	if byName || byAddress {
		l.logger.Info("another NATS server is back", "server", route)
	}
}

func (l *logAdapter) Warnf(format string, args ...any) {
	l.logger.Warn("NATS server", "warning", fmt.Sprintf(format, args...))
}

func (l *logAdapter) Errorf(format string, args ...any) {
	if strings.HasSuffix(format, writeFailed) && len(args) > 0 {
		cause, ok := args[len(args)-1].(error)
		if ok {
			offer(l.failed, cause)
		}
	}
	if strings.HasSuffix(format, routeBroken) { // the server dials again
		l.Warnf(format, args...)
		return
	}
	if strings.HasPrefix(format, routeFailed) && len(args) > 0 {
		if err, ok := args[len(args)-1].(error); ok {
			if peer := peerOf(err); time.Since(l.started) >= startGrace && l.mark(peer, true) {
				l.logger.Warn("another NATS server cannot be reached", "server", peer, "error", err)
			}
			return
		}
	}
	l.logger.Error("NATS server", "error", fmt.Sprintf(format, args...))
}

func (l *logAdapter) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	offer(l.fatal, fmt.Errorf(format, args...))
}

func offer(first chan<- error, err error) {
	select {
	case first <- err:
	default:
	}
}

// mark records whether a peer is down, and reports whether that is news.
func (l *logAdapter) mark(peer string, down bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	was := l.down[peer]
	delete(l.down, peer)
	if down {
		l.down[peer] = true
	}
	return was != down
}

// peerOf returns the address that could not be dialled, or the name that could not be resolved.
func peerOf(err error) string {
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Addr != nil {
		return dial.Addr.String()
	}
	if _, rest, ok := strings.Cut(err.Error(), `lookup for host "`); ok {
		name, _, _ := strings.Cut(rest, `"`)
		return name
	}
	return err.Error()
}
