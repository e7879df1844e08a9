package config

import (
	"cmp"
	"log/slog"
	"slices"
)

const maxWarnings = 20

// markRead marks all that is in v. The caller holds the file's mutex.
func (v *value) markRead() {
	for _, m := range v.members {
		if !m.whole {
			m.read, m.whole = true, true
			m.value.markRead()
		}
	}
}

// Started calls WarnOfUnread once every Start has ended. Until then, any key may yet be read by another part of
// the program.
func (f *File) Started(log *slog.Logger) {
	f.mu.Lock()
	f.started = true
	f.mu.Unlock()
	f.WarnOfUnread(log)
}

// Late reports whether the next Decode is the first, although Started has been called. Its caller must then see
// to WarnOfUnread.
func (f *File) Late() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.started && len(f.plans) == 0
}

// Ended logs what is still unreported when the program has stopped.
func (f *File) Ended(log *slog.Logger) {
	if f.Late() {
		log.Warn("nothing has read the configuration", "file", f.path)
	}
	f.WarnOfUnread(log)
}

// WarnOfUnread logs, once each, the keys for which no Decode has had a place. Before the first Decode it logs nothing.
func (f *File) WarnOfUnread(log *slog.Logger) {
	var unread []*path
	f.mu.Lock()
	if len(f.plans) > 0 {
		unread = f.root.takeUnread(nil, nil)
	}
	f.mu.Unlock()
	slices.SortStableFunc(unread, func(a, b *path) int { return cmp.Compare(a.member.line, b.member.line) })
	for _, at := range unread[:min(len(unread), maxWarnings)] {
		log.Warn("nothing has read this key of the configuration; is it misspelt?", "key", at.String(), "file", f.path, "line", at.member.line)
	}
	if len(unread) > maxWarnings {
		log.Warn("nothing has read further keys of the configuration", "count", len(unread)-maxWarnings, "file", f.path)
	}
}

func (v *value) takeUnread(at *path, unread []*path) []*path {
	for i, m := range v.members {
		switch {
		case m.whole || m.warned:
		case m.read:
			unread = m.value.takeUnread(&path{at, m, i}, unread)
		default:
			m.warned = true
			if !m.holdsAnchor() { // such a key is there for its aliases, and is judged by them
				unread = append(unread, &path{at, m, i})
			}
		}
	}
	return unread
}

func (m *member) holdsAnchor() bool {
	return !m.alias && (m.value.aliased || slices.ContainsFunc(m.value.members, (*member).holdsAnchor))
}
