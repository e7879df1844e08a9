// Package jsontree holds JSON as a tree that can be edited, and keeps the order and the text of what it does not touch.
package jsontree

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// indexFrom is the number of members from which an object finds one by an index.
const indexFrom = 16

// Value is a JSON value. It is not safe for concurrent use, even to read.
type Value struct {
	// Text is the value as it was parsed, which edits do not change.
	Text string
	// Name is set for a member of an object.
	Name string
	// Parts are an object's members or a list's elements. To change an object's, use Add.
	Parts []*Value

	key   string // Name as it was written
	index map[string]*Value
}

// Parse returns nil if data is not JSON.
func Parse(data []byte) *Value {
	if !json.Valid(data) {
		return nil
	}
	p := parser{data: string(data), open: make([]*Value, 0, 16)}
	return p.value()
}

// IsObject is false for a nil v.
func (v *Value) IsObject() bool { return v != nil && v.Text[0] == '{' }

// IsList is false for a nil v.
func (v *Value) IsList() bool { return v != nil && v.Text[0] == '[' }

// Member returns nil unless v is an object with a member of that name.
func (v *Value) Member(name string) *Value {
	if !v.IsObject() {
		return nil
	}
	if len(v.Parts) < indexFrom {
		for _, member := range v.Parts {
			if member.Name == name {
				return member
			}
		}
		return nil
	}
	if v.index == nil {
		v.index = make(map[string]*Value, len(v.Parts))
		for _, member := range v.Parts {
			v.index[member.Name] = member
		}
	}
	return v.index[name]
}

// Element returns nil unless v is a list with an element at i.
func (v *Value) Element(i int) *Value {
	if !v.IsList() || i >= len(v.Parts) {
		return nil
	}
	return v.Parts[i]
}

// Add appends a member to an object.
func (v *Value) Add(member *Value) {
	v.Parts = append(v.Parts, member)
	if v.index != nil {
		v.index[member.Name] = member
	}
}

// NewMember returns a member to Add. text must be JSON.
func NewMember(name, text string) *Value {
	member := Parse([]byte(text))
	key, _ := json.Marshal(name) // a string cannot fail
	member.Name = name
	member.key = string(key)
	return member
}

// Append appends v's JSON, with no spaces, and without the members that omit selects. omit may be nil.
func (v *Value) Append(to []byte, omit func(member *Value) bool) []byte {
	if !v.IsObject() && !v.IsList() {
		return append(to, v.Text...)
	}
	to = append(to, v.Text[0])
	start := len(to)
	for _, part := range v.Parts {
		if v.IsObject() && omit != nil && omit(part) {
			continue
		}
		if len(to) > start {
			to = append(to, ',')
		}
		if v.IsObject() {
			to = append(to, part.key...)
			to = append(to, ':')
		}
		to = part.Append(to, omit)
	}
	return append(to, v.Text[len(v.Text)-1])
}

// LooksZero reports whether v is what Go writes for the zero value of a common type. JSON cannot tell that from a
// pointer to zero, or from a map of zeros.
func (v *Value) LooksZero() bool {
	switch {
	case v.IsList():
		return len(v.Parts) == 0
	case v.IsObject():
		for _, member := range v.Parts {
			isSetElement := member.IsObject() && len(member.Parts) == 0 // as in a map[string]struct{}
			if isSetElement || !member.LooksZero() {
				return false
			}
		}
		return true
	}
	switch v.Text {
	case `null`, `false`, `""`, `"0001-01-01T00:00:00Z"`:
		return true
	default:
		number, err := strconv.ParseFloat(v.Text, 64)
		return err == nil && number == 0
	}
}

// parser splits text that is known to be valid.
type parser struct {
	data  string
	at    int
	spare []Value  // allocated together
	open  []*Value // the parts so far of the objects and lists that it is in
}

func (p *parser) value() *Value {
	if len(p.spare) == 0 {
		p.spare = make([]Value, min(len(p.data)/8+1, 64))
	}
	v := &p.spare[0]
	p.spare = p.spare[1:]
	first := p.next()
	start := p.at
	switch first {
	case '{', '[':
		p.parts(v, first == '{')
	case '"':
		p.quoted()
	default:
		for p.at < len(p.data) && !isSeparator(p.data[p.at]) && !isEnd(p.data[p.at]) {
			p.at++
		}
	}
	v.Text = p.data[start:p.at]
	return v
}

func (p *parser) parts(of *Value, named bool) {
	p.at++
	first := len(p.open)
	for !isEnd(p.next()) {
		var key string
		if named {
			key = p.quoted()
		}
		part := p.value()
		if named {
			part.key = key
			part.Name = unquote(key)
		}
		p.open = append(p.open, part)
	}
	p.at++
	of.Parts = slices.Clone(p.open[first:])
	p.open = p.open[:first]
}

// next moves to the next token, and returns its first byte.
func (p *parser) next() byte {
	for isSeparator(p.data[p.at]) {
		p.at++
	}
	return p.data[p.at]
}

func (p *parser) quoted() string {
	start := p.at
	for p.at++; p.data[p.at] != '"'; p.at++ {
		if p.data[p.at] == '\\' {
			p.at++
		}
	}
	p.at++
	return p.data[start:p.at]
}

func isSeparator(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func isEnd(c byte) bool { return c == '}' || c == ']' }

func unquote(quoted string) string {
	if !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal([]byte(quoted), &text) // it is valid
	return text
}
