package codec

import (
	"bytes"
	"reflect"
	"unicode/utf8"

	"github.com/vertigo/vertigo/internal/codec/layout"
)

// spelling is a pass over valid JSON that finds whether the decoder has matched a member to a field by ignoring case,
// which the decoder cannot be asked. It runs for every value, so it builds nothing.
type spelling struct {
	data      []byte
	hasFolded bool // some member is not spelt as its field is
	mayClash  bool // and another member of that object may be for the same field
}

// value returns where the value that starts at i ends. n may be nil.
func (s *spelling) value(n *layout.Node, i int) int {
	switch s.data[i] {
	case '"':
		return s.quoted(i)
	case '{', '[':
		n = n.Target()
		if s.data[i] == '{' && n.Is(reflect.Struct) {
			return s.fields(n, i)
		}
		return s.elements(n.Element(), i)
	}
	for s.data[i] != ',' && !isEnd(s.data[i]) {
		i++
	}
	return i
}

// elements is for a list or a map, whose keys it passes over as it does any string.
func (s *spelling) elements(n *layout.Node, i int) int {
	i = s.token(i + 1)
	for !isEnd(s.data[i]) {
		i = s.token(s.value(n, i))
	}
	return i + 1
}

func (s *spelling) fields(n *layout.Node, i int) int {
	var seen, repeated uint64 // a bit for each field; in a wide struct some share one, which costs only time
	hasFolded := false
	place := 0
	i = s.token(i + 1)
	for s.data[i] != '}' {
		// Members mostly come in the order of the fields.
		end := 0
		if place < len(n.Fields) {
			end = s.after(n.Fields[place].Name, i)
		}
		if end == 0 {
			end = s.quoted(i)
			var isExact bool
			place, isExact = placeOf(n, s.data[i+1:end-1])
			hasFolded = hasFolded || !isExact
		}
		if place == len(n.Fields) { // the name has an escape
			s.hasFolded = true
			s.mayClash = true
			i = s.token(s.value(nil, s.token(end)))
			continue
		}
		bit := uint64(1) << (place & 63)
		repeated |= seen & bit
		seen |= bit
		i = s.token(end)
		if s.data[i] == '"' { // which is common enough to spare the call
			i = s.token(s.quoted(i))
		} else {
			i = s.token(s.value(n.Fields[place].Node, i))
		}
		place++
	}
	if hasFolded {
		s.hasFolded = true
		s.mayClash = s.mayClash || repeated != 0
	}
	return i + 1
}

// placeOf is Node.Field for an index, which is len(n.Fields) if there is none.
func placeOf(n *layout.Node, name []byte) (place int, isExact bool) {
	place = len(n.Fields)
	for i, f := range n.Fields {
		if len(name) == 0 || areOtherLetters(f.Name[0], name[0]) {
			continue
		}
		if f.Name == string(name) {
			return i, true
		}
		if place == len(n.Fields) && bytes.EqualFold([]byte(f.Name), name) {
			place = i
		}
	}
	return place, false
}

// areOtherLetters is a quick test that two bytes are ASCII, and differ in more than case.
func areOtherLetters(a, b byte) bool { return a|b < utf8.RuneSelf && (a^b)&^('a'-'A') != 0 }

// after returns where the string at i ends if it is that name, and else 0.
func (s *spelling) after(name string, i int) int {
	end := i + 1 + len(name)
	if end < len(s.data) && s.data[end] == '"' && string(s.data[i+1:end]) == name {
		return end + 1
	}
	return 0
}

// quoted returns where the string that starts at i ends.
func (s *spelling) quoted(i int) int {
	data := s.data
	for i++; data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// token returns where the first token from i on starts.
func (s *spelling) token(i int) int {
	data := s.data
	for data[i] == ',' || data[i] == ':' || data[i] <= ' ' {
		i++
	}
	return i
}

func isEnd(c byte) bool { return c == '}' || c == ']' }

// mayBeMisread reports whether data, an object or a list that has been decoded strictly, may have a twin.
func (t *Type) mayBeMisread(data []byte, hasHistory bool) bool {
	s := spelling{data: data}
	s.value(t.root, s.token(0))
	return s.mayClash || s.hasFolded && hasHistory
}
