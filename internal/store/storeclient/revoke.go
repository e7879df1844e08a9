package storeclient

import (
	"context"
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// probe has the bus try each node that has a lease. Interruptions are told of one that it finds gone.
func (w *watcher) probe() {
	for _, other := range w.leases {
		if node := other.writer.GetNode(); !other.writer.GetRevoked() && w.peers.Knows(node) {
			other.known = true
			w.peers.Probe(node)
		}
	}
}

// revokeLost revokes the leases of the nodes that the bus has lost.
func (w *watcher) revokeLost() {
	if !w.peers.Connected() {
		w.distrust.Store(reconnectRounds)
	}
	for lease, other := range w.leases {
		lost := other.known && !other.writer.GetRevoked() && !w.peers.Knows(other.writer.GetNode())
		if !lost || w.distrust.Load() > 0 {
			continue
		}
		if latest := w.reread(lease); latest != nil { // it may have committed since the last round
			w.revoke(lease, latest, "NATS has lost it")
		}
	}
}

// reread returns nil if the lease has no record, or that cannot be read.
func (w *watcher) reread(lease string) *watched {
	if w.link.traits.Lags && w.committer.commitVital() != nil {
		return nil
	}
	found, err := w.link.get(records.WriterKey(lease))
	if err != nil || !found[0].Found {
		return nil
	}
	record := found[0]
	writer, err := w.clock.observeWriter(lease, record)
	if err != nil {
		return nil
	}
	return &watched{writer: writer, version: record.Version}
}

// revoke ends a lease, unless its record has changed. A later round makes up for any failure.
func (w *watcher) revoke(lease string, other *watched, reason string) {
	writer := proto.CloneOf(other.writer)
	writer.Revoked = true
	switch {
	case other.writer.GetRevoked():
	case w.committer.commitVital(storage.Put(records.WriterKey(lease), records.Encode(writer)).If(other.version)) == nil:
		w.link.rt.Logger.Warn("a node is taken for dead, and loses its keys and locks", "node", writer.GetNode(), "reason", reason)
	default: // most often another node was first
		if latest := w.reread(lease); latest == nil || !latest.writer.GetRevoked() {
			return
		}
	}
	leases := maps.Clone(w.leases)
	leases[lease] = &watched{writer: writer}
	w.setLeases(leases)
}

// leave revokes the client's own lease, so that nobody has to wait out its silence. If it cannot, they do.
func (w *watcher) leave(limit context.Context) {
	limit, cancel := context.WithTimeout(limit, renewEvery)
	defer cancel()
	w.own.leaving.Store(true)
	_ = w.committer.Commit(limit)
}
