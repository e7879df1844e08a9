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

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/testutil"
)

func encode[T any](v T) ([]byte, error) { return codec.For[T]().Encode(&v) }

func survives[T any](t *testing.T, v T) {
	t.Helper()
	c := codec.For[T]()
	data, err := c.Encode(&v)
	testutil.OK(t, err)
	var decoded, copied T
	testutil.OK(t, c.Decode(c.Encoding, data, &decoded))
	testutil.OK(t, c.Copy(data, &copied))
	if !reflect.DeepEqual(decoded, v) || !reflect.DeepEqual(copied, v) {
		t.Errorf("%v came back as %v and %v", v, decoded, copied)
	}
}

func refused[T any](t *testing.T, parts ...string) {
	t.Helper()
	var v T
	c := codec.For[T]()
	testutil.Says(t, c.Err, parts...)
	testutil.Is(t, testutil.Err(c.Encode(&v)), c.Err)
	testutil.Is(t, c.Decode(codec.JSON, []byte("{}"), &v), c.Err)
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
}

func TestAValueThatJSONWouldAlterFails(t *testing.T) {
	testutil.Says(t, testutil.Err(encode("\xff")), "not valid UTF-8")
	testutil.Says(t, testutil.Err(encode(tree{Children: []*tree{nil, {Name: "\xff"}}})), "tree.Children[1].Name")
	testutil.Says(t, testutil.Err(encode(map[string]int{"\xff": 1})), `["\xff"]`)
	testutil.Says(t, testutil.Err(encode([]any{1, "\xff"})), "[1]")
	testutil.Says(t, testutil.Err(encode(math.NaN())), "NaN")
	cycle := &tree{}
	cycle.Children = []*tree{cycle}
	testutil.Says(t, testutil.Err(encode(cycle)), "cycle")
}

func TestDecodeRefusesWhatItWouldDrop(t *testing.T) {
	c := codec.For[Left]()
	testutil.Says(t, c.Decode(codec.JSON, []byte(`{"ID":1,"More":2}`), new(Left)), "More")
	testutil.Says(t, c.Decode(codec.JSON, []byte(`{"ID":1} 2`), new(Left)), "more after")
	testutil.Says(t, c.Decode(codec.JSON, nil, new(Left)), "EOF")
	testutil.Says(t, c.Decode(codec.Protobuf, nil, new(Left)), "it is protobuf", "read as JSON")
	testutil.Says(t, c.Decode(9, nil, new(Left)), "encoding 9")
}

func TestMessagesAreProtobuf(t *testing.T) {
	c := codec.For[*structpb.Struct]()
	message := testutil.Must(structpb.NewStruct(map[string]any{"a": 1, "b": "two", "c": true, "d": nil}))
	data := testutil.Must(c.Encode(&message))
	for range 20 {
		testutil.Equal(t, string(testutil.Must(c.Encode(&message))), string(data))
	}
	var decoded *structpb.Struct
	testutil.OK(t, c.Decode(codec.Protobuf, data, &decoded))
	testutil.Equal(t, proto.Equal(decoded, message), true)
	var byValue structpb.Struct
	testutil.OK(t, codec.For[structpb.Struct]().Decode(codec.Protobuf, data, &byValue))
	testutil.Equal(t, proto.Equal(&byValue, message), true)

	message.Fields["a"].ProtoReflect().SetUnknown([]byte("\x78\x01"))
	data = testutil.Must(c.Encode(&message))
	testutil.Says(t, c.Decode(codec.Protobuf, data, &decoded), "fields that google.protobuf.Value lacks")
	testutil.OK(t, c.Copy(data, &decoded))
}

func TestAMarshallersPanicIsAnError(t *testing.T) {
	testutil.Says(t, testutil.Err(encode(panicky{})), "panicked: out")
	testutil.Says(t, codec.For[panicky]().Copy([]byte("1"), new(panicky)), "panicked: in")
}
