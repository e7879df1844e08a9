package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/test/consistency/control"
)

func storedKey(i int) string { return fmt.Sprint("stored-", i) }

// idleCPU fills the store, has new nodes take it over, and watches them do nothing.
func (m *meter) idleCPU() error {
	if err := m.site.withStore(m.fill); err != nil {
		return fmt.Errorf("filling the store: %w", err)
	}
	if err := m.site.restartInTurn(); err != nil {
		return err
	}
	for _, i := range []int{0, m.keys / 2, m.keys - 1} {
		if a, err := m.call(m.site.node(0).process, control.Call{Action: control.Read, Key: storedKey(i)}); err != nil {
			return err
		} else if a.Value != int64(i+1) {
			return fmt.Errorf("%s was stored as %d, and a node reads %d", storedKey(i), i+1, a.Value)
		}
	}
	if _, err := m.settled(usualNodes); err != nil {
		return err
	}
	all := slices.Concat([]*process{m.site.node(0).process, m.site.node(1).process, m.site.node(2).process}, m.site.brokers)
	began := time.Now()
	before, err := m.usedCPU(all)
	if err != nil {
		return err
	}
	time.Sleep(m.idle)
	after, err := m.usedCPU(all)
	if err != nil {
		return err
	}
	var used []string
	for i := range all {
		used = append(used, fmt.Sprintf("%.2f%%", 100*float64(after[i]-before[i])/float64(time.Since(began))))
	}
	m.say("idle for %v with %d stored keys: the nodes use %s of a core, and the NATS servers %s",
		m.idle, m.keys, strings.Join(used[:usualNodes], ", "), strings.Join(used[usualNodes:], ", "))
	return nil
}

func (m *meter) usedCPU(all []*process) (used []int64, _ error) {
	for _, p := range all {
		a, err := m.call(p, control.Call{Action: control.CPU})
		if err != nil {
			return nil, err
		}
		used = append(used, a.Value)
	}
	return used, nil
}

// fill writes counters straight to the store, which is much quicker than a turn for each.
func (m *meter) fill(ctx context.Context, backend storage.Backend) (err error) {
	const group = 1000
	for first := 0; first < m.keys && err == nil; first += group {
		var writes []storage.Write
		for i := first; i < min(first+group, m.keys); i++ {
			state := &storev1.State{Encoding: storev1.Encoding_ENCODING_JSON, Data: fmt.Appendf(nil, `{"Value":%d}`, i+1)}
			writes = append(writes, storage.Put(counterRecord(storedKey(i)), records.Encode(&storev1.Entity{Format: records.Format, State: state})))
		}
		err = eventually("the store takes a group", func() error {
			_, err := backend.Commit(ctx, writes)
			return err
		})
	}
	return err
}
