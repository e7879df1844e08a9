package core

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	journalLength = 32
	maxTextBytes  = 16 << 10
)

// Incident has the fields of inspect.Incident.
type Incident struct {
	At           time.Time
	Count        uint64
	DeploymentID string
	Verticle     string
	Instance     int
	Where        string
	For          time.Duration
	Text         string
}

// NewIncident returns one that happens now, to c if that is not nil.
func NewIncident(c *Context, where string, text any) Incident {
	in := Incident{At: time.Now(), Count: 1, Where: where}
	// As text, and at once: an error may hold a message's body, and may not be safe to read later.
	if in.Text = fmt.Sprint(text); len(in.Text) > maxTextBytes {
		in.Text = in.Text[:maxTextBytes] + "…"
	}
	if c != nil {
		in.DeploymentID, in.Verticle, in.Instance = c.group.ID, c.group.Name, c.Index()
	}
	return in
}

// Journal keeps the latest incidents of one kind. The zero value is empty.
type Journal struct {
	mu     sync.Mutex
	recent []Incident // oldest first
	total  uint64
}

// Add records an incident. A repeat adds to the count of the first, so that a flood does not hide the rest.
func (j *Journal) Add(in Incident) (total uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, old := range slices.Backward(j.recent) {
		if old.Where == in.Where && old.DeploymentID == in.DeploymentID && old.Instance == in.Instance && old.Text == in.Text {
			in.Count += old.Count
			j.recent = slices.Delete(j.recent, i, i+1)
			break
		}
	}
	if len(j.recent) == journalLength {
		j.recent = slices.Delete(j.recent, 0, 1)
	}
	j.recent = append(j.recent, in)
	j.total++
	return j.total
}

// Total returns how many incidents there have been.
func (j *Journal) Total() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.total
}

// Recent returns the latest incidents, newest first.
func (j *Journal) Recent() []Incident {
	j.mu.Lock()
	defer j.mu.Unlock()
	recent := slices.Clone(j.recent)
	slices.Reverse(recent)
	return recent
}
