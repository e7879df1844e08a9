package bridge

import (
	std "context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/fanout"
	"github.com/vertigo/vertigo/internal/stopping"
)

const (
	heartbeatEvery = 25 * time.Second
	// closeWait is how long a client has to read what is queued and answer the close.
	closeWait = 2 * time.Second
)

var role = executor.NewRole("bridge")

// socket is one client. It has a reader and a writer, which are plain goroutines.
//
//	open -> draining       by a stop: takes no new work, and waits for the work that it has
//	either -> finishing    the queue is closed, and the writer ends it with a close
//	any -> gone            ctx has ended: the connection is closed, and open requests are cancelled
type socket struct {
	*bridge
	conn    *websocket.Conn
	framing framing
	request *http.Request
	ctx     std.Context
	abort   std.CancelFunc
	queue   *fanout.Queue

	registered map[string]func() // the reader owns it; each ends its registration

	pinged   atomic.Bool // since the last check; a pong counts
	probed   atomic.Bool // the last check found no ping
	handling atomic.Bool // the reader is busy, and so cannot see a ping

	working executor.Latch // the send under way, and open requests; added to only under mu

	mu            sync.Mutex
	draining      bool
	requests      int
	conversations map[string]*awaited
	closeReason   string
	pings, beats  *time.Timer
	closing       *time.Timer // nil until it is finishing
}

// open accepts a socket, and calls done once that is gone.
func (b *bridge) open(work std.Context, w http.ResponseWriter, r *http.Request, f framing, done func()) {
	s := &socket{bridge: b, framing: f, registered: map[string]func(){}, conversations: map[string]*awaited{}}
	s.ctx, s.abort = b.socketContext(r)
	s.request = r.Clone(s.ctx)
	s.request.Body = http.NoBody
	s.queue = fanout.NewQueue(b.maxQueued, s.abort)
	if f == sockJSFraming {
		s.queue.Push(sockJSOpen)
	}
	release := func() {}
	if holder, ok := r.Context().Value(stopping.HolderKey{}).(stopping.Holder); ok {
		release = holder.Hold(s.drain)
	}
	var err error
	if s.conn, err = websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err != nil { // the origin has been checked
		s.abort() // Accept has told the client
		release()
		done()
		return
	}
	s.conn.SetReadLimit(int64(b.maxFrame))
	b.owner.Runtime().Go(role, func() {
		defer done()
		defer release()
		defer std.AfterFunc(work, s.drain)()
		defer std.AfterFunc(b.owner.Public(), s.abort)()
		s.serve()
	})
}

// serve is the reader. It returns when nothing of the socket is left.
func (s *socket) serve() {
	s.startTimers()
	written := make(chan struct{})
	s.owner.Runtime().Go(role, func() {
		defer close(written)
		s.write()
	})
	if err := s.read(); !errors.Is(err, errFraming) {
		s.abort()
	}
	s.finish("the framing is not that of SockJS") // which only a client that is still there is told
	select {
	case <-written:
	case <-s.ctx.Done():
	}
	s.abort()
	_ = s.conn.CloseNow() // it may be closed already
	<-written

	for _, cancel := range s.registered {
		cancel()
	}
	s.endConversations()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range []*time.Timer{s.pings, s.beats, s.closing} {
		t.Stop()
	}
}

func (s *socket) read() error {
	for {
		_, message, err := s.conn.Read(s.ctx)
		if err != nil {
			return err
		}
		envelopes, err := s.framing.split(message)
		if err != nil {
			s.refuse(invalidJSON)
			return err
		}
		for _, text := range envelopes {
			if s.ctx.Err() == nil {
				s.handle([]byte(text))
			}
		}
	}
}

func (s *socket) write() {
	defer s.abort()
	kind := websocket.MessageText
	if s.framing == plainFraming {
		kind = websocket.MessageBinary // as Vert.x does
	}
	for {
		queued, err := s.queue.Take(std.Background())
		for err == nil && len(queued) > 0 {
			var message []byte
			message, queued = s.framing.next(queued)
			err = s.conn.Write(std.Background(), kind, message) // closing the connection ends it
		}
		if err == io.EOF && s.ctx.Err() == nil { //nolint:errorlint // the queue's own, and not one that a write wraps
			s.sayGoodbye()
		}
		if err != nil {
			if s.queue.Overflowed() {
				s.owner.Logger().Warn("a client of the bridge reads too slowly, and was dropped", "client", s.request.RemoteAddr)
			}
			return
		}
	}
}

func (s *socket) sayGoodbye() {
	if s.framing == sockJSFraming && s.conn.Write(std.Background(), websocket.MessageText, sockJSClose) != nil {
		return
	}
	s.mu.Lock()
	reason := s.closeReason
	s.mu.Unlock()
	_ = s.conn.Close(websocket.StatusGoingAway, reason) // it is closed either way
}

func (s *socket) push(f frame) { s.queue.Push(f[s.framing]) }

func (s *socket) refuse(why refusal) { s.push(frameOf(refused{Type: "err", Body: why})) }

func (s *socket) startTimers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pings = time.AfterFunc(s.pingTimeout, s.checkPings)
	s.beats = time.AfterFunc(heartbeatEvery, func() {
		if s.framing == sockJSFraming {
			s.queue.Push(sockJSHeartbeat)
			s.again(&s.beats, heartbeatEvery)
		}
	})
}

// checkPings closes a silent socket only if that has not answered a WebSocket ping either. A browser answers those
// itself, while it may run a hidden tab's timers, and so its client's pings, only once a minute.
func (s *socket) checkPings() {
	switch {
	case s.pinged.Swap(false) || s.handling.Load():
		s.probed.Store(false)
	case s.probed.Swap(true):
		s.finish("no ping has come")
	default:
		s.owner.Runtime().Go(role, s.probe)
	}
	s.again(&s.pings, s.pingTimeout)
}

func (s *socket) probe() {
	limit, cancel := std.WithTimeout(s.ctx, s.pingTimeout+closeWait) // by when the next check has closed the socket, if need be
	defer cancel()
	if s.conn.Ping(limit) == nil {
		s.pinged.Store(true)
	}
}

func (s *socket) again(t **time.Timer, after time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing == nil {
		(*t).Reset(after)
	}
}

// drain may be called again, and does not wait.
func (s *socket) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining || s.closing != nil {
		return
	}
	s.draining = true
	s.owner.Runtime().Go(role, func() {
		var delivered executor.Latch // the events that are in the owner's mailbox by now
		if s.working.Wait(s.ctx) == nil {
			s.owner.Barrier(&delivered)
		}
		_ = delivered.Wait(s.ctx) // which fails only if the socket has gone
		s.finish("the server is stopping")
	})
}

// finish closes the socket behind what is queued. It may be called again, and does not wait.
func (s *socket) finish(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing == nil {
		s.closeReason, s.closing = reason, time.AfterFunc(closeWait, s.abort)
		s.queue.Close()
	}
}
