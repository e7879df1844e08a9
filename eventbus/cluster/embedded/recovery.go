package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/subjects"
)

const (
	// checkEvery is how often a running server is checked. NATS has no event for all the ways in which JetStream stops.
	checkEvery = time.Second
	// restartRoom is what a disk must take before a restart.
	restartRoom = 4 << 20
	// workingRoom is what the disk of a running server is tried with: a large record, and too little to fill it.
	workingRoom = 512 << 10
	// probeLasts is how long a test of the disk answers for the next ones.
	probeLasts = time.Second
)

var (
	// restartPauses pace the tests of a disk that has failed.
	restartPauses = backoff.Policy{First: 250 * time.Millisecond, Longest: 2 * time.Second}
	// relapsePauses hold back a server that fails again within the longest of them, since each restart interrupts the bus.
	relapsePauses = backoff.Policy{First: 250 * time.Millisecond, Longest: time.Minute}
)

// supervise runs the server until ctx ends, and restarts it whenever JetStream has stopped writing.
func (s *Server) supervise(ctx context.Context) {
	defer close(s.stopped)
	defer func() { s.current.Load().stop() }()
	for relapses := 1; ; relapses++ {
		began := time.Now()
		cause := s.watch(ctx, s.current.Load())
		if cause == nil {
			return
		}
		if time.Since(began) > relapsePauses.Longest {
			relapses = 1
		}
		s.fault.Store(&cause)
		s.set.logger.Error("the NATS server can store nothing, and will restart once its disk takes writes", "error", cause)
		// A stream that has failed may hold part of a commit, which only a restart completes, and must not be read.
		_ = s.current.Load().server.ShutdownJetStream() // it never fails
		if relapsePauses.Sleep(ctx, relapses) != nil || s.restart(ctx) != nil {
			return
		}
		s.fault.Store(nil)
		s.set.logger.Info("the NATS server has restarted")
	}
}

// watch returns why an instance has failed, or nil when ctx ends.
func (s *Server) watch(ctx context.Context, in *instance) error {
	var joining sync.WaitGroup
	defer joining.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.set.isClustered() {
		joining.Go(func() { s.takePlace(ctx, in) })
	}
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-in.log.failed:
			return err
		case <-ticker.C:
			if len(in.log.failed) == 0 && !in.server.JetStreamEnabled() {
				return errors.New("JetStream has shut down, and the log says why")
			}
		}
	}
}

// restart fails only when ctx ends. The failed instance carries the bus until there is room for the next.
func (s *Server) restart(ctx context.Context) error {
	for failures := 1; ; failures++ {
		err := restartPauses.Sleep(ctx, failures)
		if err != nil {
			return err
		}
		if s.dir.probe(restartRoom+s.dir.staged()) != nil {
			continue
		}
		s.current.Load().stop()
		next, err := s.serve()
		if err == nil {
			s.current.Store(next)
			return nil
		}
		s.fault.Store(&err)
	}
}

// answerFaults tells the nodes whose calls get nowhere why that is, if this server knows.
func (s *Server) answerFaults(in *instance) (err error) {
	in.closed = make(chan struct{})
	in.client, err = in.connect(
		nats.UserInfo(s.set.options.Username, s.set.options.Password), nats.MaxReconnects(-1),
		nats.ClosedHandler(func(*nats.Conn) { close(in.closed) }),
	)
	if err != nil {
		return err
	}
	header := nats.Header{}
	if !s.set.isClustered() {
		header.Set(subjects.FaultAlone, "1")
	}
	var probed time.Time // the subscription's one goroutine owns these
	var probeErr error
	_, err = in.client.Subscribe(subjects.Fault("*"), func(msg *nats.Msg) {
		cause := s.Err()
		if cause == nil { // a lone server that has no room to stage a batch drops it, and neither stops nor says why
			if time.Since(probed) > probeLasts {
				probeErr = s.dir.probe(workingRoom)
				probed = time.Now()
			}
			cause = probeErr
		}
		if cause != nil {
			_ = msg.RespondMsg(&nats.Msg{Header: header, Data: fmt.Append(nil, cause)}) // the node asks again
		}
	})
	return err
}
