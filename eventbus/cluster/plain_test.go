package cluster

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/proto/wirev1"
)

func FuzzPlainEnvelopesAgreeWithTheGeneratedCode(f *testing.F) {
	f.Add(appendPlain(nil, &packet.Packet{Kind: packet.SendPacket, Address: "a", Body: packet.Encoded{Encoding: "json", Type: "int", Data: []byte("1")}}))
	f.Add(appendPlain(nil, &packet.Packet{Kind: packet.PublishPacket, Address: "\xff", Body: packet.Encoded{Data: make([]byte, 300)}}))
	f.Add(appendPlain(nil, &packet.Packet{Kind: packet.SendPacket, Address: "a", ID: 300, Timeout: time.Minute}))
	f.Add(appendPlain(nil, &packet.Packet{Kind: packet.AnswerPacket, Answers: 300}))
	f.Fuzz(func(t *testing.T, envelope []byte) {
		var p packet.Packet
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
