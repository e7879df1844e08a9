package codec

import (
	"bytes"
	"crypto/sha256"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/codec/layout"
)

// A call that is repeated has the same body, even if the body's type has since gained or lost a field that is zero.

const (
	fingerprintSize = 16
	// maxSearch is how many bytes IsRepeatOf may hash, and searchStep the least that it counts for one try.
	maxSearch  = 8 << 20
	searchStep = 512
)

// Fingerprint returns a hash of a body that does not depend on the order of its fields, nor on those that are zero.
// It is nil for a type with no fields, and for protobuf, whose bytes have that property themselves.
func (t *Type) Fingerprint(data []byte) []byte {
	if t.Encoding != JSON || t.root.Has&layout.Members == 0 {
		return nil
	}
	body := jsontree.Parse(data)
	if body == nil {
		return nil
	}
	sum := sha256.Sum256(appendSet(make([]byte, 0, len(data)), t.root, body))
	return sum[:fingerprintSize]
}

// appendSet appends v with each struct's members sorted, and without those that are zero. The form is stored.
func appendSet(to []byte, n *layout.Node, v *jsontree.Value) []byte {
	n = n.Target()
	if n == nil || n.Has&layout.Members == 0 || !v.IsObject() && !v.IsList() {
		return append(to, v.Text...)
	}
	if v.IsList() {
		to = append(to, '[')
		for _, element := range v.Parts {
			to = append(appendSet(to, n.Elem, element), ',')
		}
		return append(to, ']')
	}
	slices.SortFunc(v.Parts, func(a, b *jsontree.Value) int { return strings.Compare(a.Name, b.Name) })
	to = append(to, '{')
	for _, member := range v.Parts {
		if isZeroMember(n, v, member) {
			continue
		}
		start := len(to)
		to = strconv.AppendInt(to, int64(len(member.Name)), 10)
		to = append(append(to, ':'), member.Name...)
		named := len(to)
		to = appendSet(to, n.Member(member.Name), member)
		if isStructField(n, member.Name) && string(to[named:]) == "{}" {
			to = to[:start]
		} else {
			to = append(to, ',')
		}
	}
	return append(to, '}')
}

// isZeroMember reports whether a member of an object is a struct's field, and zero.
func isZeroMember(in *layout.Node, object, member *jsontree.Value) bool {
	if !in.Is(reflect.Struct) {
		return false
	}
	zero, isWritten := in.Zeros()[member.Name]
	var field *layout.Node
	f := in.Field(member.Name)
	if f != nil && (f.Name == member.Name || object.Member(f.Name) == nil) { // else it is a twin
		field = f.Node
	}
	switch {
	case isWritten && zero == member.Text:
		return true
	case isCollection(field):
		return isEmpty(member)
	}
	return !isWritten && field == nil && !in.Writes && member.LooksZero() // one that writes itself may do so as a map
}

// IsRepeatOf reports whether a body, without some of its fields that are zero, has that SHA-256. It is for a first
// call of which no Fingerprint was kept, and which may have been made before those fields were added.
func (t *Type) IsRepeatOf(digest, data []byte) bool {
	if t.Encoding != JSON {
		return false
	}
	body := jsontree.Parse(data)
	if body == nil {
		return false
	}
	z := zeroFields{set: map[fieldOf]bool{}, members: map[*jsontree.Value]fieldOf{}}
	z.find(t.root, body)
	fields := slices.DeleteFunc(z.inOrder, func(f fieldOf) bool { return z.set[f] })
	var text []byte
	budget := maxSearch
	for omitted := range likelySubsets(fields) {
		text = body.Append(text[:0], func(member *jsontree.Value) bool { return slices.Contains(omitted, z.members[member]) })
		if sum := sha256.Sum256(text); bytes.Equal(sum[:], digest) {
			return true
		}
		budget -= max(len(data), searchStep)
		if budget < 0 {
			break
		}
	}
	return false
}

// fieldOf is a field of a struct, wherever that struct occurs.
type fieldOf struct {
	in   reflect.Type
	name string
}

// zeroFields finds the fields that are zero throughout a value.
type zeroFields struct {
	inOrder []fieldOf
	set     map[fieldOf]bool // whether any occurrence is not zero
	members map[*jsontree.Value]fieldOf
}

func (z *zeroFields) find(n *layout.Node, v *jsontree.Value) {
	n = n.Target()
	if n == nil || n.Has&layout.Members == 0 {
		return
	}
	for _, part := range v.Parts {
		if !v.IsObject() || !n.Is(reflect.Struct) {
			z.find(n.Elem, part)
			continue
		}
		f := fieldOf{n.Type, part.Name}
		wasSet, seen := z.set[f]
		if !seen {
			z.inOrder = append(z.inOrder, f)
		}
		z.set[f] = wasSet || !isZeroMember(n, v, part)
		z.members[part] = f
		z.find(n.Member(part.Name), part)
	}
}

// likelySubsets yields each field alone, and then the runs of neighbours, from the last, since new fields mostly go
// together at the end. Then it yields every subset, the smallest first.
func likelySubsets(fields []fieldOf) iter.Seq[[]fieldOf] {
	return func(yield func([]fieldOf) bool) {
		if !extend(nil, fields, 1, yield) {
			return
		}
		for end := len(fields); end > 0; end-- {
			for start := end - 2; start >= 0; start-- {
				if !yield(fields[start:end]) {
					return
				}
			}
		}
		for size := 2; size < len(fields); size++ {
			if !extend(nil, fields, size, yield) {
				return
			}
		}
	}
}

// extend yields chosen with each choice of so many more of rest, and reports false if yield has.
func extend(chosen, rest []fieldOf, more int, yield func([]fieldOf) bool) bool {
	if more == 0 {
		return yield(chosen)
	}
	for i := 0; i+more <= len(rest); i++ {
		if !extend(append(chosen, rest[i]), rest[i+1:], more-1, yield) {
			return false
		}
	}
	return true
}
