package wirev1_test

import (
	"encoding/hex"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/wirev1"
)

// These bytes are version 1. Nodes of other releases send them, and JetStream holds them: they never change.
var golden = map[string]proto.Message{
	"0a016110021a300801120567726565741a060a016b12017622150a046a736f6e1206737472696e671a0522416461222a060806100718011a10080330083a0a080110111a026e6f2001220d0a050a016210041001180120052803300138014001": &wirev1.Frame{
		Node: "a", Sequence: 2, Acknowledged: 3, WantsTable: true, Missed: true, Leaving: true,
		Table: &wirev1.Table{Routes: []*wirev1.Route{{Address: []byte("b"), Consumers: 4}}, First: true, Last: true, Version: 5},
		Envelopes: []*wirev1.Envelope{{
			Kind: wirev1.Envelope_KIND_SEND, Address: []byte("greet"),
			Headers:    []*wirev1.Header{{Name: []byte("k"), Value: []byte("v")}},
			Body:       &wirev1.Body{Encoding: "json", Type: "string", Data: []byte(`"Ada"`)},
			ReplyRoute: &wirev1.ReplyRoute{Id: 6, TimeoutNanos: 7, Converses: true},
		}, {
			Kind: wirev1.Envelope_KIND_ANSWER, Answers: 8,
			Failure: &wirev1.Failure{Cause: wirev1.Failure_CAUSE_FAILURE, Code: -9, Message: []byte("no"), Delivered: true},
		}},
	},
	"1a0a08043a032a016542016722100a0e0a0162180722070a016710081809480150015802620c0a01611201671804200528066803720173": &wirev1.Frame{
		FlowControl: true, Received: 1, CreditEpoch: 2, Drained: 3, Suspects: []string{"s"},
		Credits: []*wirev1.Credit{{Address: []byte("a"), Group: []byte("g"), Epoch: 4, Messages: 5, Bytes: 6}},
		Table: &wirev1.Table{Routes: []*wirev1.Route{{
			Address: []byte("b"), Window: 7, Groups: []*wirev1.Group{{Name: []byte("g"), Consumers: 8, Window: 9}},
		}}},
		Envelopes: []*wirev1.Envelope{
			{Kind: wirev1.Envelope_KIND_CANCEL, Group: []byte("g"), Failure: &wirev1.Failure{Identities: [][]byte{[]byte("e")}}},
		},
	},
	"080110021a080a016b10011a01612003280432016d38014201624a016f50055a030a0163620173": &wirev1.EntityMessage{
		Type: wirev1.EntityMessage_TYPE_REQUEST, Id: 2, Entity: &wirev1.EntityKey{Kind: "k", Volatile: true, Key: []byte("a")},
		Shard: 3, Epoch: 4, Method: "m", Encoding: 1, Body: []byte("b"), Once: []byte("o"), TimeoutNanos: 5,
		Chain: []*wirev1.EntityKey{{Kind: "c"}}, Sender: []byte("s"),
	},
	"08017a03476574":   &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_REQUEST, Builtin: "Get"},
	"0a016410011a0131": &wirev1.StateReply{Digest: []byte("d"), Encoding: 1, Data: []byte("1")},
	"080768067007":     &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_MAIL, Clock: 6, Mail: 7},
	"0a1b0a0162100218012201632a016430033a027b7d420608011004180512016118012001": &wirev1.FailoverRecord{
		Holder: "a", LeaseNanos: 1, Undeployed: true,
		Deployment: &wirev1.Deployment{
			Name: []byte("b"), Instances: 2, Kind: wirev1.Deployment_KIND_WORKER, LoopGroup: []byte("c"),
			Pool: []byte("d"), PoolSize: 3, Config: []byte("{}"),
			Supervision: &wirev1.Supervision{Directive: wirev1.Supervision_DIRECTIVE_RESTART, MaxRestarts: 4, WithinNanos: 5},
		},
	},
}

func TestVersion1IsPinned(t *testing.T) {
	for want, message := range golden {
		data, err := proto.Marshal(message)
		if got := hex.EncodeToString(data); err != nil || got != want {
			t.Fatalf("%T is now %s (%v)", message, got, err)
		}
		decoded := message.ProtoReflect().New().Interface()
		if err := proto.Unmarshal(data, decoded); err != nil || !proto.Equal(decoded, message) {
			t.Errorf("the golden %T decodes as %v (%v)", message, decoded, err)
		}
	}
}
