package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/backoff"
)

const systemTimeout = 2 * time.Second

var joinPauses = backoff.Policy{First: 250 * time.Millisecond, Longest: time.Second}

// takePlace removes from the cluster a server that another has replaced.
//
// A server on an empty directory has a new name, as it must: under the old one it would vote as if it had what that one
// had acknowledged. But JetStream goes on counting the old name, and keeps replicas assigned to it. Once every configured
// address has a live member, a member that is absent has no address to come back to. Removing it moves its replicas.
//
// It ends when it has seen the cluster whole, so a server that is added later is never taken for a lost one.
func (s *Server) takePlace(ctx context.Context, in *instance) {
	var system *nats.Conn
	defer func() { system.Close() }()
	_ = joinPauses.Retry(ctx, func(int) (done bool) { // it fails only when ctx ends
		live, whole := in.liveServers(s.set.clusterSize())
		if !whole {
			return false
		}
		var err error
		if system == nil {
			system, err = in.connect(nats.Token(in.gate.token), nats.MaxReconnects(-1))
		}
		return err == nil && s.removeAbsent(ctx, system, live)
	})
}

// clusterSize counts the configured addresses.
func (s *settings) clusterSize() int {
	addresses := map[string]bool{}
	for _, route := range s.options.Routes {
		addresses[route.Host] = true
	}
	return len(addresses)
}

// liveServers returns the names of this server and of those connected to it, and whether each configured address has one.
func (in *instance) liveServers(size int) (live map[string]bool, whole bool) {
	routes, err := in.server.Routez(nil)
	if err != nil {
		return nil, false
	}
	live = map[string]bool{in.server.Name(): true}
	configured := map[string]bool{in.server.Name(): true}
	for _, route := range routes.Routes {
		live[route.RemoteName] = true
		if route.IsConfigured {
			configured[route.RemoteName] = true
		}
	}
	return live, len(configured) >= size
}

// removeAbsent reports whether nothing is left to do. After an error, which an election causes, it is called again.
func (s *Server) removeAbsent(ctx context.Context, system *nats.Conn, live map[string]bool) (done bool) {
	members, err := membersOf(ctx, system)
	if err != nil {
		return false
	}
	var absent []*natsserver.PeerInfo
	joined := 0
	for _, member := range members {
		switch {
		case live[member.Name] && member.Current:
			joined++
		case !live[member.Name] && !member.Current:
			absent = append(absent, member)
		}
	}
	switch {
	case joined != len(live) || joined+len(absent) != len(members):
		return false
	case len(absent) == 0:
		return true
	case len(absent) > 1: // they may have been a stream's majority, and what is left may lack commits
		s.set.logger.Error("more than one NATS server has lost its directory, so none is replaced", "lost", len(absent))
		return true
	}
	var answer natsserver.JSApiMetaServerRemoveResponse
	err = request(ctx, system, natsserver.JSApiRemoveServer, natsserver.JSApiMetaServerRemoveRequest{Peer: absent[0].Peer}, &answer)
	if err == nil && answer.Success {
		s.set.logger.Info("a lost NATS server has been replaced, and its data is being copied", "lost", absent[0].Name)
	}
	return false
}

// membersOf asks the cluster's leader, which alone knows who is up to date.
func membersOf(ctx context.Context, system *nats.Conn) ([]*natsserver.PeerInfo, error) {
	var answer natsserver.ServerAPIJszResponse
	err := request(ctx, system, "$SYS.REQ.SERVER.PING.JSZ", natsserver.JSzOptions{LeaderOnly: true}, &answer)
	if err != nil {
		return nil, err
	}
	if answer.Data == nil || answer.Data.Meta == nil || answer.Data.Meta.Leader == "" {
		return nil, errors.New("the cluster has no leader")
	}
	meta := answer.Data.Meta
	return append(meta.Replicas, &natsserver.PeerInfo{Name: meta.Leader, Current: true}), nil
}

func request[Q, A any](ctx context.Context, conn *nats.Conn, subject string, question Q, answer *A) error {
	data, err := json.Marshal(question)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, systemTimeout)
	defer cancel()
	msg, err := conn.RequestWithContext(ctx, subject, data)
	if err != nil {
		return err
	}
	return json.Unmarshal(msg.Data, answer)
}
