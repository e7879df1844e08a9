// Package embedded runs the real NATS server inside the process, with JetStream, so that examples, tests
// and small installations need nothing installed.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/vertigo/vertigo/internal/option"
)

const (
	startTimeout = 20 * time.Second
	// maxBatch is the most writes in a commit to the store. A turn's 10,000 sends may each have a receipt too.
	maxBatch = 50_000
	// A frozen server is sent its share of reads until the others give it up. That takes 10 s, as a blocked write does.
	routePing, routePingsOut = 2 * time.Second, 4
)

// Server is a running NATS server. Its methods may be called from any goroutine.
type Server struct {
	set     *settings // constant once Start has returned
	dir     *dataDir
	url     string
	cancel  *context.CancelFunc // a pointer, so that Server stays comparable
	stopped chan struct{}

	// Only supervise writes these, once Start has returned.
	current atomic.Pointer[instance]
	fault   atomic.Pointer[error]
}

// Option is a setting for Start.
type Option func(*settings) error

type settings struct {
	options  natsserver.Options
	logger   *slog.Logger
	accepted []string // passwords, beside the one in options
}

func (s *settings) isClustered() bool { return s.options.Cluster.Port != 0 }

// Start starts a server that keeps its data in dir, and blocks until it accepts connections. It listens on
// loopback and a free port unless told otherwise. The directory is created if need be and must be the
// server's own; on Linux, macOS and the BSDs, one that another server is using is refused.
// JetStream syncs each write to disk before it acknowledges it.
//
// A server whose disk has failed a write restarts by itself once it can write again. One of a cluster that starts on
// an empty directory takes the place of the server that was at its address.
func Start(dir string, opts ...Option) (*Server, error) {
	s, err := start(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("embedded: %w", err)
	}
	return s, nil
}

func start(dir string, opts []Option) (*Server, error) {
	set, err := settingsOf(dir, opts)
	if err != nil {
		return nil, err
	}
	data, err := claim(set.options.StoreDir)
	if err != nil {
		return nil, err
	}
	set.options.ServerName = data.serverName
	s := &Server{set: set, dir: data, stopped: make(chan struct{})}
	first, err := s.serve()
	if err != nil {
		return nil, errors.Join(err, data.release())
	}
	s.current.Store(first)
	s.url = first.server.ClientURL()

	// A restart keeps the port, which clients know, and the size limit, which NATS would derive from the room that is left.
	set.options.Port = first.port
	set.options.JetStreamMaxStore = first.maxStore

	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = &cancel
	go s.supervise(ctx)
	return s, nil
}

func settingsOf(dir string, opts []Option) (*settings, error) {
	if dir == "" {
		return nil, errors.New("the directory's name is empty")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &settings{logger: slog.Default(), options: natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: dir,
		SyncAlways: true, JetStreamLimits: natsserver.JSLimitOpts{MaxBatchSize: maxBatch},
		ConnectErrorReports: 1, // by default, only one attempt an hour to reach a peer that was never up is reported
	}}
	if err := option.Apply(s, opts); err != nil {
		return nil, err
	}
	o := &s.options
	if o.Password == "" && (!isLoopback(o.Host) || s.isClustered() && !isLoopback(o.Cluster.Host)) {
		return nil, errors.New("listening beyond loopback needs credentials: add UserPassword")
	}
	if o.Password == "" && len(s.accepted) > 0 {
		return nil, errors.New("AcceptPassword needs UserPassword")
	}
	o.Cluster.Username, o.Cluster.Password = o.Username, o.Password
	o.Cluster.PingInterval, o.Cluster.MaxPingsOut = routePing, routePingsOut
	if s.isClustered() && o.TLSConfig != nil {
		o.Cluster.TLSConfig = o.TLSConfig.Clone()
	}
	for _, route := range o.Routes {
		if o.Password != "" {
			route.User = url.UserPassword(o.Username, o.Password)
		}
	}
	return s, nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// URL returns what to give cluster.Connect. It holds no credentials.
func (s *Server) URL() string { return s.url }

// Err returns the failure, such as of a write to a full disk, for which the server has stopped storing, or nil.
// It wraps the system's error where there is one, and does not block. The server recovers by itself once its disk takes
// writes, and Err is then nil again.
//
// Nil is no promise that a commit will succeed: it may be too large for the room that is left, or lack a majority.
func (s *Server) Err() error {
	fault := s.fault.Load()
	if fault == nil {
		return nil
	}
	return *fault
}

// Close stops the server and blocks until it has. Closing again does nothing.
func (s *Server) Close() error {
	(*s.cancel)()
	<-s.stopped
	return s.dir.release()
}
