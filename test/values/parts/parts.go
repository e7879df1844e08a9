// Package parts has the types that generated ones are built from: generic ones, and those that marshal themselves.
package parts

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Box is a generic struct.
type Box[T any] struct{ Item T }

// Tree is generic and recursive.
type Tree[T any] struct {
	Item     T
	Branches []Tree[T] `json:",omitempty"`
}

// Money is faithful as JSON, in which its zero does not look like one.
type Money struct{ cents int64 }

// MarshalJSON adds a unit.
func (m Money) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%d cents"`, m.cents), nil }

// UnmarshalJSON undoes MarshalJSON.
func (m *Money) UnmarshalJSON(data []byte) error {
	_, err := fmt.Sscanf(string(data), `"%d cents"`, &m.cents)
	return err
}

// Label is faithful as text, and so can be a map's key.
type Label struct{ text string }

// MarshalText adds a prefix.
func (l Label) MarshalText() ([]byte, error) { return []byte("#" + l.text), nil }

// UnmarshalText undoes MarshalText.
func (l *Label) UnmarshalText(text []byte) error {
	l.text = strings.TrimPrefix(string(text), "#")
	return nil
}

// Note is faithful only where it has an address, which a map's value lacks.
type Note struct{ text string }

// MarshalJSON writes an object whose key is no field's name.
func (n *Note) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]string{"says": n.text}) }

// UnmarshalJSON undoes MarshalJSON.
func (n *Note) UnmarshalJSON(data []byte) error {
	var object map[string]string
	err := json.Unmarshal(data, &object)
	n.text = object["says"]
	return err
}

// Rounded is lossy as JSON.
type Rounded float64

// MarshalJSON keeps two decimals.
func (r Rounded) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "%.2f", float64(r)), nil }

// Folded is lossy as text.
type Folded struct{ Text string }

// MarshalText drops the case.
func (f Folded) MarshalText() ([]byte, error) { return []byte(strings.ToLower(f.Text)), nil }

// UnmarshalText takes the text as it is.
func (f *Folded) UnmarshalText(text []byte) error {
	f.Text = string(text)
	return nil
}

// WriteOnly has no unmarshaler, so it reads back as zero with no error.
type WriteOnly struct{ Cents int64 }

// MarshalJSON writes a key that is no field's name.
func (w WriteOnly) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `{"sum":%d}`, w.Cents), nil }

// Shouted is marshaled as any string is, and altered as it is read.
type Shouted string

// UnmarshalText drops the case.
func (s *Shouted) UnmarshalText(text []byte) error {
	*s = Shouted(strings.ToUpper(string(text)))
	return nil
}

// Computed writes more than it reads.
type Computed struct{ Net, Tax int32 }

// MarshalJSON adds the total.
func (c Computed) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int32{"Net": c.Net, "Tax": c.Tax, "Total": c.Net + c.Tax})
}
