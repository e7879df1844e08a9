package stats

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	incidentLogLength = 32
	maxTextBytes      = 16 << 10
	maxHeadlineBytes  = 2000
	maxWordingBytes   = 300
	siteFrames        = 3 // so that the callers of one helper are told apart
	maxWordings       = 4 // of one site
	maxInstances      = 4096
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
	ID           uint64
	Others       bool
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

// siteOf says where an incident happened: by the program's innermost calls if it has a stack, and else by its verticle.
func siteOf(in *Incident) string {
	frames := UserFrames(in.Text)
	if frames == nil {
		return in.Verticle
	}
	var site strings.Builder
	for _, f := range frames[:min(len(frames), siteFrames)] {
		site.WriteString(f.Source + "\n")
	}
	return site.String()
}

// wordingOf returns the first line of text, without the words that have a digit.
func wordingOf(text string) string {
	line, _, _ := strings.Cut(text[:min(len(text), maxWordingBytes)], "\n")
	words := strings.Fields(line)
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") }), " ")
}

// stackStart matches the first line of a stack trace, with or without its goroutine.
var stackStart = regexp.MustCompile(`\n(goroutine \d+ .*:\n|.*\n\t.*\.go:\d+)`)

// Headline returns a copy of what an error says: all its lines, without any stack trace. A long one ends in "…".
func Headline(text string) string {
	text = text[:min(len(text), 2*maxHeadlineBytes)]
	if at := stackStart.FindStringIndex(text); at != nil {
		text = text[:at[0]]
	}
	text = strings.TrimSpace(text)
	if len(text) > maxHeadlineBytes {
		return cut(text, maxHeadlineBytes)
	}
	return strings.Clone(text)
}

// cut shortens a text of more than limit bytes, between two characters.
func cut(text string, limit int) string {
	end := limit
	for end > limit-utf8.UTFMax+1 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

type entry struct {
	Incident
	site, wording string
	anyWording    bool // it stands for all of its site
	single        bool // it is from Begin, and stands for no other
}

// InstanceID names an instance of a deployment.
type InstanceID struct {
	Deployment string
	Index      int
}

// IncidentLog keeps the latest incidents of one kind. The zero value is empty.
type IncidentLog struct {
	mu     sync.Mutex
	recent []entry // oldest first
	total  uint64
	// An entry names only the latest of its instances, so these keep when each one last had an incident. When newer
	// is full it takes the place of older.
	newer, older map[InstanceID]time.Time
}

// Add records an incident. Those of one site and wording are counted together, and so are all of a site that has
// many wordings, so that a flood does not hide the rest.
func (l *IncidentLog) Add(in Incident) (total uint64) {
	added := entry{Incident: in, site: siteOf(&in), wording: wordingOf(in.Text)}
	sameSite := func(old *entry) bool { return !old.single && old.Where == in.Where && old.site == added.site }
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total++
	added.ID = l.total
	l.noteInstance(&in)
	others := 0
	for i := range l.recent {
		if old := &l.recent[i]; sameSite(old) && old.wording != added.wording {
			others++
			added.anyWording = added.anyWording || old.anyWording || others == maxWordings
		}
	}
	l.recent = slices.DeleteFunc(l.recent, func(old entry) bool {
		if !sameSite(&old) || !added.anyWording && old.wording != added.wording {
			return false
		}
		added.ID, added.Count, added.anyWording = min(added.ID, old.ID), added.Count+old.Count, added.anyWording || old.anyWording
		added.Others = added.Others || old.Others || old.DeploymentID != in.DeploymentID || old.Instance != in.Instance
		return true
	})
	l.push(added)
	return l.total
}

func (l *IncidentLog) noteInstance(in *Incident) {
	if l.newer == nil || len(l.newer) == maxInstances {
		l.older, l.newer = l.newer, map[InstanceID]time.Time{}
	}
	l.newer[InstanceID{in.DeploymentID, in.Instance}] = in.At
}

// Instances returns when each instance that was given to Add last was, for at least the latest 4,096 of them.
func (l *IncidentLog) Instances() map[InstanceID]time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := make(map[InstanceID]time.Time, len(l.older)+len(l.newer))
	maps.Copy(all, l.older)
	maps.Copy(all, l.newer)
	return all
}

// Begin records an incident that is still going on, and returns its ID.
func (l *IncidentLog) Begin(in Incident) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total++
	in.ID = l.total
	l.push(entry{Incident: in, single: true})
	return in.ID
}

// Update replaces the incident that has the ID of in, if that is still kept.
func (l *IncidentLog) Update(in Incident) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.recent {
		if l.recent[i].ID == in.ID {
			l.recent[i].Incident = in
		}
	}
}

func (l *IncidentLog) push(e entry) {
	if len(l.recent) == incidentLogLength {
		l.recent = slices.Delete(l.recent, 0, 1)
	}
	l.recent = append(l.recent, e)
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
		in.Text = cut(in.Text, maxTextBytes)
	}
	return in
}
