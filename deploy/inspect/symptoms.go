package inspect

import "time"

const (
	// stallAfter is how long messages may wait while none is finished.
	stallAfter = 5 * time.Second
	// tolerableWait is how long any message may be held.
	tolerableWait = time.Minute
)

// source is something that can have symptoms.
type source struct{ sort, name string }

func addressSource(name string) source { return source{"address", name} }
func poolSource(name string) source    { return source{"pool", name} }

func serverSource(protocol, address string) source { return source{protocol, address} }

func kindSource(name string, volatile bool) source {
	if volatile {
		return source{"volatile kind", name}
	}
	return source{"kind", name}
}

// counts are a source's at one moment.
type counts struct {
	refused, dead, finished uint64
	backlog                 int
	// atOnce is how much of the backlog may be at work, and so is not waiting.
	atOnce int
}

func (c counts) isClean() bool { return c.refused == 0 && c.dead == 0 && c.backlog == 0 }

// symptoms are what the samples so far say of a source.
type symptoms struct {
	counts
	refusedAt, deadAt time.Time // when each count last grew
	stillSince        time.Time // from when messages have waited and none has finished, or zero

	// Some message has been held from heldSince on, until finished reaches clearedAt.
	heldSince time.Time
	clearedAt uint64
}

// after returns the symptoms once c has been counted. Losses that are new are dated lostAt.
func (s symptoms) after(c counts, now, lostAt time.Time) symptoms {
	if c.refused > s.refused {
		s.refusedAt = lostAt
	}
	if c.dead > s.dead {
		s.deadAt = lostAt
	}
	switch {
	case c.backlog <= c.atOnce:
		s.stillSince = time.Time{}
	case s.stillSince.IsZero() || c.finished != s.finished:
		s.stillSince = now
	}
	switch {
	case c.backlog == 0:
		s.heldSince = time.Time{}
	case s.heldSince.IsZero() || c.finished >= s.clearedAt || c.finished < s.finished:
		s.heldSince = now
		s.clearedAt = c.finished + uint64(c.backlog)
	}
	s.counts = c
	return s
}

// backlogTrouble is stalled, behind or fine.
func (s symptoms) backlogTrouble(now time.Time) trouble {
	switch {
	case !s.stillSince.IsZero() && now.Sub(s.stillSince) >= stallAfter:
		return stalled
	case !s.heldSince.IsZero() && now.Sub(s.heldSince) >= tolerableWait:
		return behind
	}
	return fine
}

// lossTrouble is refusing, losing or fine.
func (s symptoms) lossTrouble(now time.Time) trouble {
	switch {
	case now.Sub(s.refusedAt) < historySpan:
		return refusing
	case now.Sub(s.deadAt) < historySpan:
		return losing
	}
	return fine
}

func (s symptoms) trouble(now time.Time) trouble {
	return max(s.backlogTrouble(now), s.lossTrouble(now))
}
