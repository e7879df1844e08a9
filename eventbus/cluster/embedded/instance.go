package embedded

import (
	"errors"
	"fmt"
	"net"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// instance is one run of the NATS server, which cannot be started twice.
type instance struct {
	server   *natsserver.Server
	log      *logAdapter
	port     int
	maxStore int64

	gate   *gate      // nil unless the server is one of a cluster
	client *nats.Conn // answers the nodes that ask for a fault
	closed chan struct{}
}

func (s *Server) serve() (*instance, error) {
	staged := s.dir.staged()
	if staged > 0 {
		err := s.dir.probe(staged + workingRoom)
		if err != nil {
			return nil, fmt.Errorf("there is no room to finish the last commit: %w", err)
		}
	}
	options := s.set.options.Clone()
	in := &instance{log: &logAdapter{
		logger: s.set.logger, started: time.Now(), down: map[string]bool{},
		fatal: make(chan error, 1), failed: make(chan error, 1),
	}}
	if s.set.isClustered() {
		in.gate = newGate(options, s.set.credentials())
	} else if len(s.set.accepted) > 0 {
		options.CustomClientAuthentication = s.set.credentials()
	}
	server, err := natsserver.NewServer(options)
	if err != nil {
		return nil, err
	}
	in.server = server
	if in.gate != nil {
		in.gate.server = server
	}
	server.SetLogger(in.log, false, false)
	server.Start()
	err = in.awaitReady()
	if err == nil {
		err = s.answerFaults(in)
	}
	if err != nil {
		in.stop()
		return nil, err
	}
	address, ok := server.Addr().(*net.TCPAddr)
	if ok {
		in.port = address.Port
	}
	config := server.JetStreamConfig()
	if config != nil {
		in.maxStore = config.MaxStore
	}
	return in, nil
}

func (in *instance) awaitReady() error {
	deadline := time.Now().Add(startTimeout)
	for !in.server.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-in.log.fatal:
			return err
		default:
		}
		if time.Now().After(deadline) {
			return errors.New("the server did not become ready")
		}
	}
	return nil
}

// connect returns a connection that uses no socket.
func (in *instance) connect(opts ...nats.Option) (*nats.Conn, error) {
	quiet := func(*nats.Conn, *nats.Subscription, error) {} // the default prints
	opts = append(opts, nats.InProcessServer(in.server), nats.Timeout(startTimeout), nats.ErrorHandler(quiet))
	return nats.Connect("", opts...)
}

// stop may be called again.
func (in *instance) stop() {
	if in.client != nil {
		in.client.Close()
		<-in.closed
	}
	in.server.Shutdown()
	in.server.WaitForShutdown()
}
