package inspect

// alerts count the trouble in the whole runtime, whatever is being searched for.
type alerts struct {
	Stuck      int `json:"stuck"`
	Blocked    int `json:"blocked"` // tasks that were stuck within the last minute, and no longer are
	Failed     int `json:"failed"`
	Restarting int `json:"restarting"`
	Panicking  int `json:"panicking"` // places in the code
	Refusing   int `json:"refusing"`  // addresses, as are the next three
	Losing     int `json:"losing"`
	Stalled    int `json:"stalled"`
	Behind     int `json:"behind"`
	Kinds      int `json:"kinds"`
	Feeds      int `json:"feeds"`
	Indexes    int `json:"indexes"` // that leave out a state
	Nodes      int `json:"nodes"`
	Pools      int `json:"pools"`
	Servers    int `json:"servers"`

	// These are of the whole cluster.
	Deliveries storeCount   `json:"deliveries"`
	Runs       troubledRuns `json:"runs"`
}

// storeCount is how many of something have been read, and whether the store has more.
type storeCount struct {
	Count int  `json:"count"`
	More  bool `json:"more"`
}

func countOf[T any](rows []T, counts func(*T) bool) (n int) {
	for i := range rows {
		if counts(&rows[i]) {
			n++
		}
	}
	return n
}

func (m *model) alerts(kinds []kindRow, runs troubledRuns) alerts {
	a := alerts{
		Stuck:     len(m.Stuck),
		Blocked:   countOf(m.Blocked, m.wasStuck),
		Panicking: countOf(m.Panics, func(in *Incident) bool { return m.isRecent(in.At) }),
		Refusing:  countOf(m.addresses, func(a *addressRow) bool { return a.lossTrouble == refusing }),
		Losing:    m.losingAddresses(),
		Stalled:   countOf(m.addresses, func(a *addressRow) bool { return a.backlogTrouble == stalled }),
		Behind:    countOf(m.addresses, func(a *addressRow) bool { return a.backlogTrouble == behind }),
		Kinds:     countOf(kinds, func(k *kindRow) bool { return k.Trouble != fine }),
		Feeds:     countOf(m.feeds, func(f *feedRow) bool { return f.Trouble != "" }),
		Indexes:   countOf(m.Indexes, func(x *Index) bool { return x.Skipping > 0 }),
		Nodes:     countOf(m.Nodes, func(n *Node) bool { return nodeTrouble(*n) != fine }),
		Pools:     countOf(m.places, func(p *loadRow) bool { return p.Trouble == refusing }),
		Servers:   countOf(m.servers, func(s *serverRow) bool { return s.Trouble != fine }),
		Runs:      runs,
	}
	for i := range m.verticles {
		a.Failed += countOf(m.verticles[i].all, func(in *instanceRow) bool { return in.Trouble == failed })
		a.Restarting += countOf(m.verticles[i].all, func(in *instanceRow) bool { return in.Trouble == restarting })
	}
	for _, k := range kinds {
		a.Deliveries.Count += k.Stuck
		a.Deliveries.More = a.Deliveries.More || k.More
	}
	return a
}

// wasStuck reports whether a block has ended, within the last minute.
func (m *model) wasStuck(block *Incident) bool {
	return m.isRecent(block.At) && countOf(m.Stuck, func(in *Incident) bool { return in.ID == block.ID }) == 0
}

// losingAddresses also reads the log, since the dead letters of entities are at no address of the bus.
func (m *model) losingAddresses() int {
	names := map[string]bool{}
	for _, in := range m.DeadLetters {
		if m.isRecent(in.At) {
			names[in.Where] = true
		}
	}
	for _, a := range m.addresses {
		if a.lossTrouble == losing {
			names[a.Name] = true
		}
	}
	return len(names)
}
