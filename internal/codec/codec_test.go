package codec_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/testing/testproto"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func encode[T any](v T) ([]byte, error) { return codec.For[T]().Encode(&v) }

func survives[T any](t *testing.T, v T) {
	t.Helper()
	c := codec.For[T]()
	data, err := c.Encode(&v)
	testutil.OK(t, err)
	for _, back := range decodings[T](t, data) {
		if !reflect.DeepEqual(back, v) {
			t.Errorf("%v came back as %v", v, back)
		}
	}
}

// decodings returns data as each decoder reads it.
func decodings[T any](t *testing.T, data []byte) []T {
	t.Helper()
	c, back := codec.For[T](), make([]T, 4)
	testutil.OK(t, testutil.Err(c.DecodeStored(c.Encoding, data, &back[0], nil)))
	testutil.OK(t, c.DecodeBody(c.Encoding, data, &back[1], nil))
	testutil.OK(t, c.DecodeMessage(c.Encoding, data, &back[2]))
	testutil.OK(t, c.Copy(data, &back[3]))
	return back
}

func accepted[T any](t *testing.T, v T) {
	t.Helper()
	data, err := encode(v)
	testutil.OK(t, err)
	decodings[T](t, data)
}

func fails[T any](t *testing.T, v T, parts ...string) {
	t.Helper()
	testutil.Says(t, testutil.Err(encode(v)), parts...)
}

func refused[T any](t *testing.T, parts ...string) {
	t.Helper()
	var v T
	c := codec.For[T]()
	testutil.Says(t, c.Err(), parts...)
	testutil.Says(t, testutil.Err(c.Encode(&v)), parts...)
	testutil.Says(t, c.DecodeBody(codec.JSON, []byte("{}"), &v, nil), parts...)
}

type (
	tree struct {
		Name     string
		Children []*tree
	}
	Left  struct{ ID int }
	Right struct{ ID int }
	inner struct{ N int }

	// stamped marshals its embedded time and its own field itself.
	stamped struct {
		time.Time
		N int
	}
	// writeOnly can be written and not read.
	writeOnly struct{ n int }
	panicky   struct{}
)

func (s stamped) MarshalJSON() ([]byte, error) { return json.Marshal(s.N) }

func (s *stamped) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &s.N) }

func (w writeOnly) MarshalText() ([]byte, error) { return fmt.Append(nil, w.n), nil }

func (panicky) MarshalJSON() ([]byte, error) { panic("out") }

func (*panicky) UnmarshalJSON([]byte) error { panic("in") }

func TestValuesSurvive(t *testing.T) {
	survives(t, int64(math.MaxInt64))
	survives(t, "a real \ufffd, and the text \\ufffd")
	survives(t, []byte("\xff"))
	survives(t, (*int)(nil))
	survives(t, tree{"a", []*tree{{Name: "b"}, nil}})
	survives(t, map[netip.Addr]time.Time{netip.IPv6Loopback(): time.Unix(1, 2).UTC()})
	survives(t, struct{ N big.Int }{*big.NewInt(7)})
	survives(t, struct{ time.Time }{time.Unix(1, 2).UTC()})
	survives(t, stamped{N: 3})
	survives(t, struct {
		inner
		Skipped func() `json:"-"`
	}{inner: inner{1}})
}

func TestATypeThatWouldLoseAFieldIsRefused(t *testing.T) {
	type hidden struct{ Items []struct{ secret int } }
	type clash struct {
		Left
		Right
	}
	type promoted struct {
		time.Time
		Note string
	}
	type promotedByPointer struct {
		big.Int
		Note string
	}
	type wrapper struct {
		*wrapperspb.StringValue
		note string //nolint:unused // it is there to be lost
	}
	refused[hidden](t, "hidden.Items[].secret (unexported)")
	refused[clash](t, "clash.Left.ID", "clash.Right.ID")
	refused[struct{ C chan int }](t, ".C (chan int)")
	refused[struct{ Err error }](t, ".Err (error)")
	refused[map[Left]int](t, "map[codec_test.Left]int")
	refused[map[string]big.Int](t, "unexported")
	refused[struct{ *inner }](t, "embedded pointer")
	refused[wrapper](t, "wrapper.note")
	refused[promoted](t, "promoted.Note", "marshaller of Time")
	refused[[]*promoted](t, ".Note")
	refused[promotedByPointer](t, ".Note")
	refused[struct{ W writeOnly }](t, ".W", "UnmarshalText")
	refused[map[writeOnly]int](t, "UnmarshalText")
	refused[struct{ Price *testproto.Opaque }](t, ".Price.Count", "opaque API")
}

func TestAValueThatJSONWouldAlterFails(t *testing.T) {
	fails(t, "\xff", "not valid UTF-8")
	fails(t, tree{Children: []*tree{nil, {Name: "\xff"}}}, "tree.Children[1].Name")
	fails(t, map[string]int{"\xff": 1}, `["\xff"]`)
	fails(t, []any{1, "\xff"}, "[1]")
	fails(t, map[string]any{"a": map[string]int{"\xff": 1}}, `["a"]["\xff"]`)
	fails(t, struct{ Rates []float64 }{[]float64{1, math.NaN()}}, ".Rates[1]", "NaN")
	fails(t, struct{ At time.Time }{time.Unix(0, 0).In(time.FixedZone("LMT", 3208))}, ".At", "offset")
	fails(t, struct{ At time.Time }{time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)}, ".At", "year")
	fails(t, struct{ List *[]int }{new([]int)}, ".List")
	fails(t, struct{ Raw json.RawMessage }{json.RawMessage("{")}, ".Raw")

	cycle := &tree{}
	cycle.Children = []*tree{cycle}
	fails(t, cycle, "tree.Children[0]", "cycle")
	deep := &tree{}
	for range 5000 {
		deep = &tree{Children: []*tree{deep}}
	}
	fails(t, deep, "tree", "depth")
}

func TestAnInterfaceKeepsOnlyWhatJSONHas(t *testing.T) {
	type bag = map[string]any
	survives(t, bag{"a": nil, "b": true, "c": "text", "d": []any{0.1 + 0.2, 1e18, bag{"e": 1e300}}})
	survives(t, bag{"id": json.Number("1234567890123456789"), "n": 5.0})
	accepted(t, bag{"n": 1 << 53, "tags": []string{"a"}, "counts": map[string]uint8{"a": 1}, "ratio": float32(0.1), "text": json.Number("1.50")})
	fails(t, bag{"id": 1234567890123456789}, `["id"]`, "rounded")
	fails(t, bag{"ids": []uint64{1, 1<<53 + 1}}, `["ids"][1]`, "rounded")
	fails(t, bag{"pi": json.Number("3.14159265358979323846")}, `["pi"]`)
	for _, held := range []any{Left{1}, &Left{1}, []byte("x"), time.Time{}, map[int]int{1: 1}, []Left{{1}}} {
		fails(t, bag{"held": held}, `["held"]`, "in an any")
	}

	type nested struct {
		List []struct{ Held any }
		Map  map[int]struct{ Held *any }
	}
	const stored = `{"List":[{"Held":[1234567890123456789,2]}],"Map":{"1":{"Held":3}}}`
	for _, back := range decodings[nested](t, []byte(stored)) {
		testutil.Equal(t, string(testutil.Must(encode(back))), stored)
		testutil.Are(t, back.List[0].Held.([]any), any(json.Number("1234567890123456789")), any(2.0))
		testutil.Equal(t, *back.Map[1].Held, any(3.0))
	}
}

func TestADecoderSaysWhatIsWrongWithItsInput(t *testing.T) {
	c := codec.For[Left]()
	testutil.Says(t, c.DecodeBody(codec.JSON, []byte(`{"ID":1} 2`), new(Left), nil), "after top-level value")
	testutil.Says(t, c.DecodeBody(codec.JSON, nil, new(Left), nil), "unexpected end")
	testutil.Says(t, c.DecodeBody(codec.Protobuf, nil, new(Left), nil), "it is protobuf", "read as JSON")
	testutil.Says(t, c.DecodeBody(9, nil, new(Left), nil), "encoding 9")
	testutil.Says(t, codec.For[[2]int]().DecodeMessage(codec.JSON, []byte("[1,2,3]"), new([2]int)), "3 elements", "room for 2")
	testutil.OK(t, codec.For[[2]int]().DecodeMessage(codec.JSON, []byte("[1,2,0]"), new([2]int)))
}

func FuzzDecodersAgreeWithUnmarshal(f *testing.F) {
	for _, text := range []string{`{"A":1}`, `{"A":1}{}`, `{"A":"x"}`, `{"A":{}`, `{"B":[1,{}]}`, `7`, ` {"a":1, "C":{"\"":[]}} `} {
		f.Add([]byte(text), []byte(`{"A":2}`))
	}
	type value struct {
		A int             `json:",omitempty"`
		B json.RawMessage `json:",omitempty"`
		C []Left          `json:"-"`
	}
	c := codec.For[value]()
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, data := range [][]byte{first, second, first} { // since a decoder is reused
			var got, want value
			err, wantErr := c.DecodeMessage(codec.JSON, data, &got), json.Unmarshal(data, &want)
			if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
				t.Fatalf("%q is %v, %v; want %v, %v", data, got, err, want, wantErr)
			}
		}
	})
}

func TestAMarshallersPanicIsAnError(t *testing.T) {
	fails(t, struct{ P []panicky }{make([]panicky, 1)}, ".P[0]", "panicked: out")
	testutil.Says(t, codec.For[panicky]().Copy([]byte("1"), new(panicky)), "panicked: in")
}
