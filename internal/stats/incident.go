package stats

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	incidentLogLength = 32
	maxTextBytes      = 16 << 10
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

// withoutArguments blanks the arguments in any stack trace. They are raw words, so they show the numbers in a body.
func withoutArguments(text string) string {
	if !strings.Contains(text, "\n\t") {
		return text
	}
	frames := strings.Split(text, "\n\t") // a call's line comes before its file's
	for i, frame := range frames[:len(frames)-1] {
		open := strings.LastIndexByte(frame, '(')
		if rest := frame[open+1:]; open >= 0 && len(rest) > 1 && strings.TrimLeft(rest, "0123456789abcdefx?_.{}, ") == ")" {
			frames[i] = frame[:open] + "(...)"
		}
	}
	return strings.Join(frames, "\n\t")
}

var goroutineMention = regexp.MustCompile(`goroutine \d+.*`)

// dedupKeyOf returns text without what differs between goroutines that ran the same code.
func dedupKeyOf(text string) string {
	if !strings.Contains(text, "\n\t") {
		return text
	}
	return goroutineMention.ReplaceAllLiteralString(text, "")
}

type entry struct {
	Incident
	dedupKey string
}

// IncidentLog keeps the latest incidents of one kind. The zero value is empty.
type IncidentLog struct {
	mu     sync.Mutex
	recent []entry // oldest first
	total  uint64
}

// Add records an incident. A repeat adds to the count of the first, so that a flood does not hide the rest.
func (l *IncidentLog) Add(in Incident) (total uint64) {
	dedupKey := dedupKeyOf(in.Text)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, old := range slices.Backward(l.recent) {
		if old.Where == in.Where && old.DeploymentID == in.DeploymentID && old.Instance == in.Instance && old.dedupKey == dedupKey {
			in.Count += old.Count
			l.recent = slices.Delete(l.recent, i, i+1)
			break
		}
	}
	if len(l.recent) == incidentLogLength {
		l.recent = slices.Delete(l.recent, 0, 1)
	}
	l.recent = append(l.recent, entry{in, dedupKey})
	l.total++
	return l.total
}

// Total returns how many incidents there have been.
func (l *IncidentLog) Total() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

// Recent returns the latest incidents, newest first.
func (l *IncidentLog) Recent() []Incident {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent := make([]Incident, 0, len(l.recent))
	for _, e := range slices.Backward(l.recent) {
		recent = append(recent, e.Incident)
	}
	return recent
}

// NewIncident returns an incident dated now.
func NewIncident(where string, text any) Incident {
	in := Incident{At: time.Now(), Count: 1, Where: where}
	// As text, and at once: an error may hold a message's body, and may not be safe to read later.
	if in.Text = withoutArguments(fmt.Sprint(text)); len(in.Text) > maxTextBytes {
		in.Text = in.Text[:maxTextBytes] + "…"
	}
	return in
}
