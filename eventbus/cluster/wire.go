package cluster

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// The numbers of the fields of wirev1.Frame that are written by hand.
const (
	nodeField      = 1
	sequenceField  = 2
	envelopesField = 3
)

// appendEnvelope appends p as one more of a frame's envelopes. Concatenated fields are a valid message,
// so a frame grows without being encoded again.
func appendEnvelope(frame []byte, envelope *wirev1.Envelope, size int) []byte {
	frame = protowire.AppendVarint(protowire.AppendTag(frame, envelopesField, protowire.BytesType), uint64(size))
	frame, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(frame, envelope) // its only strings are valid UTF-8
	return frame
}

func appendOrigin(frame []byte, node string, sequence uint64) []byte {
	frame = protowire.AppendString(protowire.AppendTag(frame, nodeField, protowire.BytesType), node)
	return protowire.AppendVarint(protowire.AppendTag(frame, sequenceField, protowire.VarintType), sequence)
}

func envelopeOf(p *core.Packet) *wirev1.Envelope {
	e := &wirev1.Envelope{Kind: wirev1.Envelope_Kind(p.Kind), Address: []byte(p.Address), Answers: p.Answers}
	for _, h := range p.Headers {
		e.Headers = append(e.Headers, &wirev1.Header{Name: []byte(h.Name), Value: []byte(h.Value)})
	}
	if p.ID != 0 {
		e.ReplyRoute = &wirev1.ReplyRoute{Id: p.ID, TimeoutNanos: int64(p.Timeout), Converses: p.Converses}
	}
	if f := p.Failure; f != nil {
		e.Failure = &wirev1.Failure{
			Cause: wirev1.Failure_Cause(f.Cause), Code: int64(f.Code), Message: []byte(f.Message), Delivered: f.Delivered,
		}
	} else {
		e.Body = &wirev1.Body{Encoding: p.Body.Encoding, Type: p.Body.Type, Data: p.Body.Data}
	}
	return e
}

func packetOf(e *wirev1.Envelope) core.Packet {
	body, route := e.GetBody(), e.GetReplyRoute()
	p := core.Packet{
		Kind: core.PacketKind(e.GetKind()), Address: string(e.GetAddress()), Answers: e.GetAnswers(),
		Body: core.Encoded{Encoding: body.GetEncoding(), Type: body.GetType(), Data: body.GetData()},
		ID:   route.GetId(), Timeout: time.Duration(route.GetTimeoutNanos()), Converses: route.GetConverses(),
	}
	for _, h := range e.GetHeaders() {
		p.Headers = append(p.Headers, core.Header{Name: string(h.GetName()), Value: string(h.GetValue())})
	}
	if f := e.GetFailure(); f != nil {
		p.Failure = &core.PacketFailure{
			Cause: int32(f.GetCause()), Code: int(f.GetCode()), Message: string(f.GetMessage()), Delivered: f.GetDelivered(),
		}
	}
	return p
}
