package codec_test

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/testing/testproto"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMessagesAreProtobuf(t *testing.T) {
	message := testutil.Must(structpb.NewStruct(map[string]any{"a": 1, "b": "two", "c": true, "d": nil}))
	data := testutil.Must(encode(message))
	for range 20 {
		testutil.Equal(t, string(testutil.Must(encode(message))), string(data))
	}
	for _, back := range decodings[*structpb.Struct](t, data) {
		testutil.Equal(t, proto.Equal(back, message), true)
	}
	var byValue structpb.Struct
	testutil.OK(t, codec.For[structpb.Struct]().DecodeBody(codec.Protobuf, data, &byValue, nil))
	testutil.Equal(t, proto.Equal(&byValue, message), true)
}

func TestAMessageThatCouldNotBeReadBackFails(t *testing.T) {
	deep := &testproto.Open{}
	for range 10_000 {
		deep = &testproto.Open{Child: deep}
	}
	fails(t, deep, "depth")

	newer := &testproto.Flat{Name: "Ada"}
	accepted(t, struct{ Inner *testproto.Flat }{newer})
	newer.ProtoReflect().SetUnknown([]byte("\x78\x01"))
	fails(t, struct{ Inner *testproto.Flat }{newer}, ".Inner")
}

func TestAMessageKeepsAnAddedFieldAndRefusesAChangedOne(t *testing.T) {
	c := codec.For[*testproto.Order]()
	all := historyOf(c.Type, codec.For[*testproto.OrderAdded]().Type)
	added := testutil.Must(encode(&testproto.OrderAdded{ByName: map[string]*testproto.OrderAdded_Item{"a": {NewLimit: new(int32(0))}}}))
	var order *testproto.Order
	for _, history := range []codec.History{nil, all} {
		testutil.OK(t, testutil.Err(c.DecodeStored(codec.Protobuf, added, &order, history)))
		testutil.Equal(t, string(testutil.Must(c.Encode(&order))), string(added))
	}
	testutil.OK(t, c.DecodeMessage(codec.Protobuf, added, &order))
	testutil.Says(t, c.DecodeBody(codec.Protobuf, added, &order, all), ".4.2.3", "is set")

	renumbered := testutil.Must(encode(&testproto.OrderRenumbered{Price: 5}))
	both := historyOf(c.Type, codec.For[*testproto.OrderRenumbered]().Type)
	testutil.Says(t, testutil.Err(c.DecodeStored(codec.Protobuf, renumbered, &order, both)), ".6", "renamed")
	retyped := testutil.Must(encode(&testproto.OrderRetyped{Items: []*testproto.OrderRetyped_Item{{Price: 5}}}))
	testutil.Says(t, testutil.Err(c.DecodeStored(codec.Protobuf, retyped, &order, nil)), "another type", "Order.Item.price")
	testutil.Says(t, c.DecodeMessage(codec.Protobuf, retyped, &order), "another type")
}
