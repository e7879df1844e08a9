package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/testing/proxy"
)

// Three slots have a node at most times, and the last is for one that joins.
const (
	usualNodes = 3
	slots      = usualNodes + 1
)

// site is the servers, the nodes and the links between them. One goroutine changes it, and any may call node.
type site struct {
	servers
	nodeProgram string
	nodes       [slots]atomic.Pointer[node]
	started     []*node // ever
	rolledBack  bool    // nodes that start are bare, but for the first slot's
}

// node has links of its own. They outlast it, as the bytes in them do.
type node struct {
	*process
	toNATS, toStore *proxy.Proxy // one link, if the store is JetStream
	bare            bool         // it hosts the items without their index and their feed
}

// open starts the servers and the usual nodes. The caller closes the site even if it fails.
func (s *site) open(store string) error {
	if err := s.start(store); err != nil {
		return err
	}
	return s.startNodes(0, 1, 2)
}

// node returns nil for a slot that is empty.
func (s *site) node(slot int) *node { return s.nodes[slot].Load() }

func (s *site) liveNodes() (nodes []*node) {
	for slot := range slots {
		n := s.node(slot)
		if n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// startNodes fills empty slots, all at once.
func (s *site) startNodes(empty ...int) error {
	var launched []*node
	for _, slot := range empty {
		n, err := s.launchNode(slot)
		if err != nil {
			return err
		}
		launched = append(launched, n)
	}
	for i, n := range launched {
		if err := n.awaitReady(); err != nil {
			return err
		}
		s.nodes[empty[i]].Store(n)
	}
	return nil
}

// awaitNodes waits until the usual nodes are ready.
func (s *site) awaitNodes() (err error) {
	for slot := range usualNodes {
		err = errors.Join(err, s.node(slot).awaitReady())
	}
	return err
}

// launchNode starts a node for the slot, and leaves it to the caller to put that there.
func (s *site) launchNode(slot int) (_ *node, err error) {
	n, name, nearest := new(node), fmt.Sprintf("node%c%d", 'A'+slot, len(s.started)), slot%len(s.addrs)
	if n.toNATS, err = proxy.Start(slices.Concat(s.addrs[nearest:], s.addrs[:nearest])...); err != nil {
		return nil, err
	}
	args := []string{"-name", name, "-nats", n.toNATS.Addr(), "-notes", s.dir}
	n.bare = s.rolledBack && slot > 0
	if n.bare {
		args = append(args, "-bare")
	}
	n.toStore = n.toNATS
	if s.postgres != nil {
		if n.toStore, err = proxy.Start(s.postgres.Addr()); err != nil {
			n.toNATS.Close()
			return nil, err
		}
		args = append(args, "-postgres", strings.Replace(s.databaseURL, s.postgres.Addr(), n.toStore.Addr(), 1))
	}
	if n.process, err = launch(s.dir, name, s.nodeProgram, args...); err != nil {
		n.closeLinks()
		return nil, err
	}
	s.started = append(s.started, n)
	return n, nil
}

func (n *node) closeLinks() {
	n.toNATS.Close()
	n.toStore.Close()
}

func (s *site) killNode(slot int) { s.nodes[slot].Swap(nil).kill() }

func (s *site) stopNode(slot int) error { return s.nodes[slot].Swap(nil).stop() }

// restart closes a node cleanly, and starts another in its place.
func (s *site) restart(slot int) error {
	if err := s.stopNode(slot); err != nil {
		return err
	}
	return s.startNodes(slot)
}

func (s *site) restartInTurn() error {
	for slot := range usualNodes {
		if err := s.restart(slot); err != nil {
			return err
		}
	}
	return nil
}

// rollBack makes one node bare at once, and leaves it to the faults to replace more.
func (s *site) rollBack() error {
	s.rolledBack = true
	return s.restart(1)
}

func (s *site) rollForward() error {
	s.rolledBack = false
	for slot := range usualNodes {
		if !s.node(slot).bare {
			continue
		}
		if err := s.restart(slot); err != nil {
			return err
		}
	}
	return nil
}

// close fails if a process has ended by itself, as after a panic or a data race.
func (s *site) close() (err error) {
	all := slices.Clone(s.brokers)
	for _, n := range s.started {
		all = append(all, n.process)
	}
	for _, p := range slices.DeleteFunc(all, func(p *process) bool { return p == nil || p.expected.Load() }) {
		select {
		case <-p.Exited():
			err = errors.Join(err, fmt.Errorf("%s exited by itself: see its log", p.name))
		default:
		}
	}
	for _, n := range s.started {
		n.kill()
		n.closeLinks()
	}
	return errors.Join(err, s.servers.close())
}
