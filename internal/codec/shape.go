package codec

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/protobuf/proto"
)

var (
	protoMessage  = reflect.TypeFor[proto.Message]()
	jsonMarshaler = reflect.TypeFor[json.Marshaler]()
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
)

// Shape is what encoding/json does to a type. A field is named by its path, with the reason.
type Shape struct {
	Lost         []string // fields that arrive as zero with no error
	Unsupported  []string // fields for which encoding/json itself fails, unless they are left out or nil
	Unreadable   []string // further fields that cannot be read back, for which only a Codec refuses the type
	NeedsAddress bool     // some part marshals itself only through a pointer
	Carries      bool     // something is encoded, or fails by itself
}

// shapeWalk visits each part of a type once, so a struct that occurs twice is reported under its first path.
type shapeWalk struct {
	Shape
	seen map[visit]bool
}

type visit struct {
	reflect.Type
	addressable bool
}

// ShapeOf returns the shape of t.
func ShapeOf(t reflect.Type) Shape {
	w := shapeWalk{seen: map[visit]bool{}}
	w.value(t, t.String(), true)
	return w.Shape
}

func marshalsItself(t reflect.Type) bool {
	return t.Implements(jsonMarshaler) || t.Implements(textMarshaler)
}

func (w *shapeWalk) value(t reflect.Type, path string, addressable bool) {
	switch kind := t.Kind(); {
	case kind == reflect.Interface && t.NumMethod() > 0, kind == reflect.Map && !isKey(t.Key()),
		!marshalsItself(reflect.PointerTo(t)) && (kind == reflect.Chan || kind == reflect.Func ||
			kind == reflect.Complex64 || kind == reflect.Complex128 || kind == reflect.UnsafePointer):
		if w.Carries = true; kind == reflect.Interface || !marshalsItself(t) {
			w.Unsupported = append(w.Unsupported, fmt.Sprintf("%s (%v)", path, t))
		}
	case marshalsItself(t):
		w.Carries = true
		w.marshaller(t, path)
	case addressable && marshalsItself(reflect.PointerTo(t)):
		w.Carries, w.NeedsAddress = true, true
		w.marshaller(t, path)
	case w.seen[visit{t, addressable}]:
	default:
		w.seen[visit{t, addressable}] = true
		w.parts(t, path, addressable)
	}
}

func (w *shapeWalk) parts(t reflect.Type, path string, addressable bool) {
	switch t.Kind() {
	case reflect.Pointer:
		w.value(t.Elem(), path, true)
	case reflect.Slice:
		w.value(t.Elem(), path+"[]", true)
	case reflect.Array:
		w.value(t.Elem(), path+"[]", addressable)
	case reflect.Map:
		w.key(t.Key(), path)
		w.value(t.Elem(), path+"[]", false)
	case reflect.Struct:
		w.fields(t, path, addressable)
	default:
		w.Carries = true
	}
}

func isKey(t reflect.Type) bool { return isScalarKey(t) || t.Implements(textMarshaler) }

func isScalarKey(t reflect.Type) bool {
	return t.Kind() == reflect.String || t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr
}

// member is a field of a struct, or of one embedded in it.
type member struct {
	visit
	path, name string
	rank       int // of the members with one name only the lowest travels, and none if there is a tie
}

func (w *shapeWalk) fields(t reflect.Type, path string, addressable bool) {
	members := w.members(visit{t, addressable}, path, map[reflect.Type]bool{})
	lowest, ties := map[string]int{}, map[string]int{}
	for _, m := range members {
		if rank, ok := lowest[m.name]; !ok || m.rank < rank {
			lowest[m.name], ties[m.name] = m.rank, 0
		} else if m.rank == rank {
			ties[m.name]++
		}
	}
	for _, m := range members {
		if m.rank == lowest[m.name] && ties[m.name] == 0 {
			w.value(m.Type, m.path, m.addressable)
		} else {
			w.Lost = append(w.Lost, m.path+" (another field has its name)")
		}
	}
}

// members lists the exported fields of a struct that is embedded in those of outer, and notes the rest as lost.
func (w *shapeWalk) members(of visit, path string, outer map[reflect.Type]bool) (members []member) {
	outer[of.Type] = true
	defer delete(outer, of.Type)
	generated := reflect.PointerTo(of.Type).Implements(protoMessage) // whose unexported fields hold no data
	for f := range of.Fields() {
		at, inner := path+"."+f.Name, visit{f.Type, of.addressable}
		if f.Type.Kind() == reflect.Pointer {
			inner = visit{f.Type.Elem(), true}
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Tag.Get("json") == "-":
		case embedded && !f.IsExported() && f.Type.Kind() == reflect.Pointer:
			w.Carries, w.Unsupported = true, append(w.Unsupported, at+" (an embedded pointer to an unexported struct)")
		case embedded && name == "":
			if !outer[inner.Type] {
				members = append(members, w.members(inner, at, outer)...)
			}
		case embedded || f.IsExported():
			m := member{visit{f.Type, of.addressable}, at, cmp.Or(name, f.Name), 2 * len(outer)}
			if name == "" {
				m.rank++
			}
			members = append(members, m)
		case f.Name != "_" && f.Type.Size() > 0 && !generated:
			w.Lost = append(w.Lost, at+" (unexported)")
		case f.Name != "_" && f.Type.Size() > 0 && !isGenerated(of.Type): // it only embeds a message
			w.Unreadable = append(w.Unreadable, at+" (unexported)")
		}
	}
	return members
}
