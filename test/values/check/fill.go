package check

import (
	"cmp"
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vertigo/vertigo/test/values/oracle"
	"github.com/vertigo/vertigo/test/values/parts"
)

// choices are a type's plain values, which must be accepted, and its hazards, which JSON may not bring back.
type choices struct{ plain, hazards []any }

var (
	noon = time.Date(2024, 2, 29, 12, 0, 0, 1, time.UTC)

	byType = map[reflect.Type]choices{
		reflect.TypeFor[time.Time](): {
			[]any{time.Time{}, noon, time.Unix(0, 0), time.Now(), noon.In(time.FixedZone("NPT", 20700)), noon.AddDate(7975, 0, 0)},
			[]any{
				noon.AddDate(8000, 0, 0), noon.AddDate(-2025, 0, 0), noon.In(time.FixedZone("LMT", 1172)),
				noon.In(time.FixedZone("", -30)), noon.In(time.FixedZone("", 25*3600)), time.Time{}.In(time.FixedZone("", 3600)),
			},
		},
		reflect.TypeFor[json.Number]():     {[]any{"", "-1.50", "1e400", "123456789012345678901234567890"}, []any{"ten"}},
		reflect.TypeFor[json.RawMessage](): {[]any{`{"b": [1, 9007199254740993], "a": {}}`, `"<é>"`, "0"}, []any{"{", "", "null"}},
		reflect.TypeFor[netip.Addr]():      {plain: []any{netip.Addr{}, netip.MustParseAddr("192.0.2.1"), netip.IPv6Unspecified()}},
		reflect.TypeFor[big.Int]():         {plain: []any{big.Int{}, *big.NewInt(-5), *new(big.Int).Lsh(big.NewInt(1), 100)}},
		reflect.TypeFor[any](): {
			[]any{
				false, "", "é", 0, int8(-3), int64(1 << 53), int64(-1 << 53), uint(7), float32(0.5), 1e300, []any{}, []string{"a"},
				[2]int{}, map[string]int{"a": 0}, map[string]any{"a": []any{nil, 1, map[string]any{}}},
			},
			[]any{
				int64(1<<53 + 1), int64(-1 << 60), uint64(math.MaxUint64), json.Number("9007199254740993"), math.NaN(), "\xff",
				[]byte("a"), noon, parts.Money{}, parts.Rounded(1), parts.Box[int]{Item: 1}, struct{}{}, []any{1, noon},
				map[string]any{"id": 1234567890123456789}, map[string]int{"\xff": 1},
			},
		},
	}
	texts  = choices{[]any{"", "a", "Zoë 🙂", "null", "0", "\"<&>\\\x00\u2028", "\ufffd", `\ufffd`}, []any{"\xff", "a\xc3", "\xed\xa0\x80"}}
	whole  = choices{plain: []any{0, 1, -1, 995, math.MaxInt8, math.MinInt32, int64(1<<53 + 1), int64(math.MaxInt64), int64(math.MinInt64)}}
	floats = choices{
		[]any{0, math.Copysign(0, -1), 0.1, -1.005, 1e21, math.MaxFloat32, math.SmallestNonzeroFloat64},
		[]any{math.NaN(), math.Inf(1), math.Inf(-1)},
	}

	generatedName = regexp.MustCompile(`^(Odd|F\d+)`)
)

// filler makes a value with at most one hazard, because the refusal of one would hide that another is let through.
type filler struct {
	*rand.Rand
	hazardAt int // counts from 1, and 0 is for none
	// unknowns lets a message have fields that its type lacks, as if a newer release had sent it.
	unknowns bool
	places   int // how many places for a hazard have gone by

	hazardous bool
	culprit   string // the field that has the hazard, unless that is the whole value
}

// spot is where in a value the filler is.
type spot struct {
	field   string
	depth   int
	notNull bool // it is behind a pointer, which null would not bring back
}

func (f *filler) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	switch {
	case !oracle.IsMessage(t):
		f.fill(v, spot{})
	case t.Kind() == reflect.Struct:
		f.message(v.Addr().Interface().(proto.Message).ProtoReflect(), spot{}, false)
	case f.IntN(8) > 0:
		v.Set(reflect.New(t.Elem()))
		f.message(v.Interface().(proto.Message).ProtoReflect(), spot{}, false)
	}
	return v
}

// hazard reports whether this is the place for it.
func (f *filler) hazard(at spot) bool {
	f.places++
	if f.places == f.hazardAt {
		f.hazardous = true
		f.culprit = at.field
	}
	return f.places == f.hazardAt
}

func (f *filler) choose(from choices, t reflect.Type, at spot) reflect.Value {
	list := from.plain
	if len(from.hazards) > 0 && f.hazard(at) {
		list = from.hazards
	}
	return reflect.ValueOf(list[f.IntN(len(list))]).Convert(t)
}

func choicesOf(t reflect.Type) (choices, bool) {
	switch zero := reflect.Zero(t); {
	case byType[t].plain != nil:
		return byType[t], true
	case t.Kind() == reflect.String:
		return texts, true
	case t.Kind() == reflect.Bool:
		return choices{plain: []any{false, true}}, true
	case zero.CanFloat():
		return floats, true
	case zero.CanComplex():
		return choices{plain: []any{0i, 1i}}, true
	default:
		return whole, zero.CanInt() || zero.CanUint()
	}
}

func (f *filler) fill(v reflect.Value, at spot) {
	t := v.Type()
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		if at.notNull && f.hazard(at) || !at.notNull && (at.depth > 5 || f.IntN(6) == 0) {
			return
		}
	}
	if from, ok := choicesOf(t); ok {
		v.Set(f.choose(from, t, at))
		return
	}
	inside := spot{field: at.field, depth: at.depth + 1}
	element := func(of reflect.Type) reflect.Value {
		made := reflect.New(of).Elem()
		f.fill(made, inside)
		return made
	}
	switch t.Kind() {
	case reflect.Pointer:
		inside.notNull = true
		v.Set(element(t.Elem()).Addr())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(t, 0, 0))
		for range f.IntN(4) {
			v.Set(reflect.Append(v, element(t.Elem())))
		}
	case reflect.Array:
		for i := range v.Len() {
			f.fill(v.Index(i), inside)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range f.IntN(4) {
			v.SetMapIndex(element(t.Key()), element(t.Elem()))
		}
	case reflect.Struct:
		f.structure(v, at)
	}
}

func (f *filler) structure(v reflect.Value, at spot) {
	if oracle.IsMessage(v.Type()) {
		f.message(v.Addr().Interface().(proto.Message).ProtoReflect(), at, true)
		return
	}
	for i := range v.NumField() {
		field := v.Type().Field(i)
		inside := spot{field: cmp.Or(generatedName.FindString(field.Name), at.field), depth: at.depth}
		if field.Tag.Get("json") == "-" {
			hidden := filler{Rand: f.Rand, hazardAt: 1} // which is no hazard there
			hidden.fill(oracle.Field(v, i), inside)
		} else {
			f.fill(oracle.Field(v, i), inside)
		}
	}
}

// message fills a message. Unknown fields and NaN are hazards only if it is inside a value that is kept as JSON.
func (f *filler) message(m protoreflect.Message, at spot, inJSON bool) {
	at.depth++
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		if f.IntN(3) == 0 || at.depth > 2 && field.Message() != nil {
			continue
		}
		if !inJSON {
			at.field = string(field.Name())
		}
		switch {
		case field.IsList():
			list := m.Mutable(field).List()
			for range 1 + f.IntN(2) {
				list.Append(f.protoValue(list.NewElement(), at, inJSON))
			}
		case field.IsMap():
			entries := m.Mutable(field).Map()
			for range 1 + f.IntN(2) {
				key := f.protoValue(field.MapKey().Default(), at, inJSON)
				entries.Set(key.MapKey(), f.protoValue(entries.NewValue(), at, inJSON))
			}
		default:
			m.Set(field, f.protoValue(m.NewField(field), at, inJSON))
		}
	}
	if inJSON && f.hazard(at) || !inJSON && f.unknowns && f.IntN(4) == 0 {
		m.SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 7))
	}
}

// protoValue returns a value of the same type as zero.
func (f *filler) protoValue(zero protoreflect.Value, at spot, inJSON bool) protoreflect.Value {
	switch z := zero.Interface().(type) {
	case protoreflect.Message:
		f.message(z, at, inJSON)
		return zero
	case []byte:
		return protoreflect.ValueOf([]byte("\xff\x00")[:f.IntN(3)])
	}
	t := reflect.TypeOf(zero.Interface())
	from, _ := choicesOf(t)
	if t.Kind() == reflect.Float64 && !inJSON {
		from = choices{plain: slices.Concat(from.plain, from.hazards)}
	}
	return protoreflect.ValueOf(f.choose(from, t, at).Interface())
}
