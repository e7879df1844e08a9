package storev1_test

import (
	"encoding/hex"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/storev1"
)

var message = &storev1.Message{
	Format: 1, Method: "m", Encoding: storev1.Encoding_ENCODING_PROTOBUF, Body: []byte("b"),
	Headers: []*storev1.Header{{Name: []byte("n"), Value: []byte("v")}}, Id: []byte("i"), Attempts: 2,
}

// These bytes are version 1, with every field set. Stores hold them: they never change.
var golden = map[string]proto.Message{
	"080112026964":         &storev1.Meta{Format: 1, Id: "id"},
	"080710e807180122016e": &storev1.Writer{Commit: 7, Clock: 1000, Revoked: true, Node: "n"},
	"088001":               &storev1.Kind{Shards: 128},
	"080112016d18022201622a060a016e1201763201693802": message,
	"08011208080210011a027b7d1a140a017212016d18e8072201732a02080130033801": &storev1.Entity{
		Format: 1, State: &storev1.State{Schema: 2, Encoding: storev1.Encoding_ENCODING_JSON, Data: []byte("{}")},
		Reminders: []*storev1.Reminder{
			{Name: []byte("r"), Method: "m", Due: 1000, Id: []byte("s"), Message: &storev1.Message{Format: 1}, Attempts: 3, Parked: true},
		},
	},
	"0a016d10021a0165200028013201723a020801": &storev1.Stuck{
		Method: "m", Attempts: 2, Error: []byte("e"), Code: new(int64(0)), Schema: true, Reminder: []byte("r"), Message: &storev1.Message{Format: 1},
	},
	"08011002180322080a016c12016e18012a06080110011802": &storev1.Kind{
		Shards: 1, Revision: 2, Clock: 3,
		Members: []*storev1.Member{{Lease: "l", Node: "n", Leaving: true}}, Owners: []*storev1.Ownership{{Owner: 1, Next: 1, Epoch: 2}},
	},
	"0a016410011a0131": &storev1.Receipt{Digest: []byte("d"), Encoding: storev1.Encoding_ENCODING_JSON, Reply: []byte("1")},
	"40014802":         &storev1.Stuck{Unhandled: 1, Overruns: 2},
	"280130073802":     &storev1.Writer{Running: true, Crashed: 7, Place: 2},
	"2007":             &storev1.Ownership{Crashed: 7},
	"08021007":         &storev1.Mark{Deaths: 2, Crashed: 7},
	"0a0164220166":     &storev1.Receipt{Digest: []byte("d"), Fingerprint: []byte("f")},
	"080212100a0e0a0a0a016e1201301801200110011a050a016d1200": &storev1.Shapes{
		Schema: 2, Bodies: map[string]*storev1.Shape{"m": {}},
		Value: &storev1.Shape{Parts: []*storev1.Shape_Part{{Fields: []*storev1.Shape_Field{{Name: "n", Zero: []byte("0"), Part: 1, Collection: true}}, Element: 1}}},
	},
	"080110011a05224164612220e807": &storev1.MapValue{
		Format: 1, Encoding: storev1.Encoding_ENCODING_JSON, Data: []byte(`"Ada"`), Expires: 1000,
	},
	"08011005":                   &storev1.Counter{Format: 1, Value: -3},
	"080110071a0161220162220163": &storev1.Lock{Format: 1, Token: 7, Holder: "a", Waiting: []string{"b", "c"}},
	"0801100718e807":             &storev1.LockFloor{Format: 1, Token: 7, NextSweep: 1000},
}

func TestAnEntityWithAScheduleIsPinned(t *testing.T) {
	data, err := proto.Marshal(&storev1.Entity{Format: 2, Reminders: []*storev1.Reminder{
		{Name: []byte("r"), Due: 1000, Attempts: 1, Schedule: "@daily", Failed: 900, Retry: 950},
	}})
	got := hex.EncodeToString(data)
	if err != nil || got != "08021a160a017218e80730014206406461696c7948840750b607" {
		t.Errorf("it is now %s (%v)", got, err)
	}
}

func TestVersion1IsPinned(t *testing.T) {
	for want, message := range golden {
		data, err := proto.Marshal(message)
		if got := hex.EncodeToString(data); err != nil || got != want {
			t.Errorf("%T was %s and is now %s (%v)", message, want, got, err)
		}
		decoded := message.ProtoReflect().New().Interface()
		if err := proto.Unmarshal(data, decoded); err != nil || !proto.Equal(decoded, message) {
			t.Errorf("the golden %T decodes as %v (%v)", message, decoded, err)
		}
	}
}
