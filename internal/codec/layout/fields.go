package layout

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// plainTag matches the tags that every version of encoding/json reads in the same way.
var plainTag = regexp.MustCompile(`^[\pL\pN_$@#:./ -]*(,(omitempty|omitzero|string)?)*$`)

// candidate is an exported field of a struct, or of one embedded in it.
type candidate struct {
	position
	name, path string
	index      []int
	rank       int // of the candidates with one name only the lowest is carried, and none if there is a tie
}

func (b *builder) fields(n *Node, p position) {
	candidates := n.candidates(candidate{position: p}, map[reflect.Type]bool{})
	lowest := map[string]int{}
	ties := map[string]int{}
	for _, c := range candidates {
		rank, seen := lowest[c.name]
		switch {
		case !seen || c.rank < rank:
			lowest[c.name] = c.rank
			ties[c.name] = 0
		case c.rank == rank:
			ties[c.name]++
		}
	}
	for _, c := range candidates {
		if c.rank == lowest[c.name] && ties[c.name] == 0 {
			n.Fields = append(n.Fields, &Field{Name: c.name, Path: c.path, Index: c.index, Node: b.node(c.position)})
		} else {
			n.lose(c, "another field has its name")
		}
	}
	if n.Writes {
		n.loseToPromotedMarshaller()
	}
	if content := soleContent(n.Type); content != nil && n.Writes && n.Reads {
		n.wrapped = b.node(position{content, true})
	}
}

// soleContent returns the type of a struct's one field that is not a flag, or nil.
func soleContent(t reflect.Type) (content reflect.Type) {
	for f := range t.Fields() {
		switch {
		case !holdsData(f) || f.Type.Kind() == reflect.Bool:
		case content != nil:
			return nil
		default:
			content = f.Type
		}
	}
	return content
}

// candidates lists those of a struct that is embedded in the types of outer, and notes its other fields as lost.
func (n *Node) candidates(of candidate, outer map[reflect.Type]bool) (found []candidate) {
	outer[of.Type] = true
	defer delete(outer, of.Type)
	for f := range of.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		c := candidate{position: position{f.Type, of.addressable}, path: of.path + "." + f.Name, index: slices.Concat(of.index, f.Index)}
		inner := c
		if f.Type.Kind() == reflect.Pointer {
			inner.position = position{f.Type.Elem(), true}
		}
		isEmbedded := f.Anonymous && inner.Kind() == reflect.Struct
		if !plainTag.MatchString(tag) || strings.Contains(options, "omitzero") && decidesItsZero(f.Type) {
			n.Doubtful = true
		}
		switch {
		case isEmbedded && !f.IsExported() && f.Type.Kind() == reflect.Pointer:
			n.lose(c, "an embedded pointer to an unexported struct")
		case isEmbedded && name == "" && outer[inner.Type]:
			n.lose(c, "it is embedded in itself")
		case isEmbedded && name == "":
			// A pointer comes back nil if none of its fields was written.
			n.Doubtful = n.Doubtful || f.Type.Kind() == reflect.Pointer || IsMessage(inner.Type)
			found = append(found, n.candidates(inner, outer)...)
		case isEmbedded || f.IsExported():
			c.name = cmp.Or(name, f.Name)
			c.rank = 2 * len(outer)
			if name == "" {
				c.rank++
			}
			found = append(found, c)
		case IsMessage(of.Type): // its other unexported fields are bookkeeping
			if strings.HasPrefix(f.Name, hiddenPrefix) {
				c.path = of.path + "." + strings.TrimPrefix(f.Name, hiddenPrefix)
				n.lose(c, opaqueReason)
			}
		case holdsData(f):
			n.lose(c, "unexported")
		}
	}
	return found
}

func (n *Node) lose(c candidate, reason string) {
	n.Lost = append(n.Lost, Lost{Path: c.path, Reason: reason, Index: c.index})
}

func holdsData(f reflect.StructField) bool { return f.Name != "_" && f.Type.Size() > 0 }

// decidesItsZero reports whether omitzero may leave out a value that is not zero.
func decidesItsZero(t reflect.Type) bool {
	zeroer := reflect.TypeFor[interface{ IsZero() bool }]()
	return t != Time && (t.Implements(zeroer) || reflect.PointerTo(t).Implements(zeroer))
}

// loseToPromotedMarshaller notes the fields of a struct that is written by the method of one field alone.
func (n *Node) loseToPromotedMarshaller() {
	if declaresMarshaller(n.Type) {
		return
	}
	for from := range n.Type.Fields() {
		if !from.Anonymous || !writesItself(from.Type) && !writesItself(reflect.PointerTo(from.Type)) {
			continue
		}
		for f := range n.Type.Fields() {
			if f.Name != from.Name && holdsData(f) && f.Tag.Get("json") != "-" {
				reason := "the marshaller of " + from.Name + " takes its place"
				n.Lost = append(n.Lost, Lost{Path: "." + f.Name, Reason: reason, Index: f.Index, Always: true})
			}
		}
		return
	}
}
