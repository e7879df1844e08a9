package config

import (
	"encoding/json"
	"fmt"
	"strconv"
)

type kind uint8

const (
	scalar kind = iota
	object
	array
)

// value is one value of a file. A YAML alias shares the value of its anchor, so the tree is no larger than the file.
type value struct {
	kind    kind
	line    int
	literal string    // of a scalar, as JSON
	integer string    // what an integer type may be given in its place: 20 for 20.0, or 8 for 010
	octal   bool      // it is text such as 010, and integer is its value in base 8
	members []*member // of an object or array
	aliased bool      // an alias refers to it
}

// member is a key of an object, or an item of an array. A YAML merge shares the members that it takes.
type member struct {
	key     string
	literal string // the key as JSON, or empty for an item
	line    int
	value   *value
	alias   bool // its value is written elsewhere

	read   bool // some decoding has had a place for it
	whole  bool // and for everything in its value
	warned bool
}

func quote(text string) string {
	literal, _ := json.Marshal(text) // a string always encodes
	return string(literal)
}

// appendJSON writes the scalars in asInteger as integers.
func (v *value) appendJSON(to []byte, asInteger map[*value]bool) []byte {
	brackets := "[]"
	switch {
	case asInteger[v]:
		return append(to, v.integer...)
	case v.kind == scalar:
		return append(to, v.literal...)
	case v.kind == object:
		brackets = "{}"
	}
	to = append(to, brackets[0])
	for i, m := range v.members {
		if i > 0 {
			to = append(to, ',')
		}
		if v.kind == object {
			to = append(append(to, m.literal...), ':')
		}
		to = m.value.appendJSON(to, asInteger)
	}
	return append(to, brackets[1])
}

// path leads from the top of a file, which is nil, to a member.
type path struct {
	parent *path
	member *member
	index  int
}

// String gives a path such as servers[1].port, or the end of a long one.
func (p *path) String() string {
	text := ""
	for ; p != nil && len(text) < 200; p = p.parent {
		switch {
		case p.member.literal == "":
			text = "[" + strconv.Itoa(p.index) + "]" + text
		case p.parent == nil:
			text = fmt.Sprintf("%.100s%s", p.member.key, text)
		default:
			text = fmt.Sprintf(".%.100s%s", p.member.key, text)
		}
	}
	return text
}

func errTwice(line int, key string) error {
	return fmt.Errorf("line %d: the key %.100q comes twice", line, key)
}

func errTooDeep(line int) error {
	return fmt.Errorf("line %d: the depth of nesting is over the limit of %d", line, maxDepth)
}
