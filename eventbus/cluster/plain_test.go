package cluster

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/transport"
	"github.com/vertigo/vertigo/proto/wirev1"
)

func FuzzPlainEnvelopesAgreeWithTheGeneratedCode(f *testing.F) {
	f.Add(appendPlain(nil, &transport.Packet{Kind: transport.SendPacket, Address: "a", Body: transport.Encoded{Encoding: "json", Type: "int", Data: []byte("1")}}))
	f.Add(appendPlain(nil, &transport.Packet{Kind: transport.PublishPacket, Address: "\xff", Body: transport.Encoded{Data: make([]byte, 300)}}))
	f.Add(appendPlain(nil, &transport.Packet{Kind: transport.SendPacket, Address: "a", ID: 300, Timeout: time.Minute}))
	f.Add(appendPlain(nil, &transport.Packet{Kind: transport.AnswerPacket, Answers: 300}))
	f.Fuzz(func(t *testing.T, envelope []byte) {
		var p transport.Packet
		if !parsePlain(envelope, &p) {
			return
		}
		for _, data := range [][]byte{envelope, appendPlain(nil, &p)} {
			var want wirev1.Envelope
			if err := proto.Unmarshal(data, &want); err != nil || !proto.Equal(envelopeOf(&p), &want) {
				t.Fatalf("%x is %v here, and %v, %v to the generated code", data, envelopeOf(&p), &want, err)
			}
		}
	})
}
