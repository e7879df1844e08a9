package cluster

import (
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// The numbers of the fields of wirev1.Frame that are written by hand.
const (
	nodeField        = 1
	sequenceField    = 2
	envelopesField   = 3
	leavingField     = 8
	flowControlField = 9
	epochField       = 11
	drainedField     = 13
)

// appendEnvelope appends an encoded envelope to a frame. Concatenated fields are a valid message,
// so a frame grows without being encoded again.
func appendEnvelope(frame, envelope []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(frame, envelopesField, protowire.BytesType), envelope)
}

// frameReader keeps its memory from one frame to the next.
type frameReader struct {
	frame     wirev1.Frame
	rest      []byte
	envelopes [][]byte
	packet    packet.Packet

	// How far the frame in hand has got, so that it can be finished after a decoder's runtime.Goexit.
	from         *peer
	size, routed int  // in bytes, and in envelopes
	decoding     bool // a body of the next envelope is being decoded
	isolates     bool // a decoder has called runtime.Goexit, so each now gets a goroutine of its own
}

// split decodes all of a frame but its envelopes, which it returns as they are. Both last until the next call.
func (r *frameReader) split(data []byte) (frame *wirev1.Frame, envelopes [][]byte, err error) {
	clear(r.envelopes)
	r.rest, r.envelopes = r.rest[:0], r.envelopes[:0]
	for len(data) > 0 {
		if envelope, after, ok := cutField(data, envelopesField); ok {
			r.envelopes, data = append(r.envelopes, envelope), after
			continue
		}
		_, _, n := protowire.ConsumeField(data)
		if n < 0 {
			return nil, nil, protowire.ParseError(n)
		}
		r.rest, data = append(r.rest, data[:n]...), data[n:]
	}
	return &r.frame, r.envelopes, proto.Unmarshal(r.rest, &r.frame)
}

// encodePacket appends p, as an envelope, to buffer.
func encodePacket(buffer []byte, p *packet.Packet) []byte {
	if isPlain(p) {
		return appendPlain(buffer, p)
	}
	data, _ := proto.Marshal(envelopeOf(p)) // an envelope's only strings are valid UTF-8
	return append(buffer, data...)
}

// decodePacket overwrites p, and reports whether the envelope was well formed.
func decodePacket(envelope []byte, p *packet.Packet) bool {
	if parsePlain(envelope, p) {
		return true
	}
	var e wirev1.Envelope
	err := proto.Unmarshal(envelope, &e)
	*p = packetOf(&e)
	return err == nil
}

// appendOrigin appends what every frame has. Without flow_control a node of 3dac072 would use no flow control,
// and a later node would refuse the sender.
func appendOrigin(frame []byte, node string, sequence, epoch uint64) []byte {
	frame = protowire.AppendString(protowire.AppendTag(frame, nodeField, protowire.BytesType), node)
	return appendNumber(appendNumber(appendNumber(frame, sequenceField, sequence), flowControlField, 1), epochField, epoch)
}

// appendClosing appends what must not go ahead of any envelope.
func appendClosing(frame []byte, drained uint64, leaving bool) []byte {
	return appendNumber(appendNumber(frame, drainedField, drained), leavingField, protowire.EncodeBool(leaving))
}

func appendNumber(frame []byte, field protowire.Number, n uint64) []byte {
	if n == 0 {
		return frame
	}
	return protowire.AppendVarint(protowire.AppendTag(frame, field, protowire.VarintType), n)
}

func envelopeOf(p *packet.Packet) *wirev1.Envelope {
	e := &wirev1.Envelope{Kind: wirev1.Envelope_Kind(p.Kind), Address: []byte(p.Address), Answers: p.Answers, Group: []byte(p.Group)}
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
		for _, identity := range f.Identities {
			e.Failure.Identities = append(e.Failure.Identities, []byte(identity))
		}
	} else {
		e.Body = &wirev1.Body{Encoding: p.Body.Encoding, Type: p.Body.Type, Data: p.Body.Data}
	}
	return e
}

func packetOf(e *wirev1.Envelope) packet.Packet {
	body, route := e.GetBody(), e.GetReplyRoute()
	p := packet.Packet{
		Kind: packet.Kind(e.GetKind()), Address: string(e.GetAddress()), Answers: e.GetAnswers(), Group: string(e.GetGroup()),
		Body: packet.Encoded{Encoding: body.GetEncoding(), Type: body.GetType(), Data: body.GetData()},
		ID:   route.GetId(), Timeout: time.Duration(route.GetTimeoutNanos()), Converses: route.GetConverses(),
	}
	for _, h := range e.GetHeaders() {
		p.Headers = append(p.Headers, packet.Header{Name: string(h.GetName()), Value: string(h.GetValue())})
	}
	if f := e.GetFailure(); f != nil {
		p.Failure = &packet.Failure{
			Cause: int32(f.GetCause()), Code: int(f.GetCode()), Message: string(f.GetMessage()), Delivered: f.GetDelivered(),
		}
		for _, identity := range f.GetIdentities() {
			p.Failure.Identities = append(p.Failure.Identities, string(identity))
		}
	}
	return p
}

func routeOf(address string, c packet.Consumers) *wirev1.Route {
	route := &wirev1.Route{Address: []byte(address), Consumers: uint32(c.Count), Window: uint32(min(c.Window, math.MaxInt32))}
	for _, g := range c.Groups {
		route.Groups = append(route.Groups, &wirev1.Group{Name: []byte(g.Name), Consumers: uint32(g.Count), Window: uint32(min(g.Window, math.MaxInt32))})
	}
	return route
}

func consumersOf(route *wirev1.Route) packet.Consumers {
	c := packet.Consumers{Count: int(route.GetConsumers() & math.MaxInt32), Window: int(route.GetWindow() & math.MaxInt32)}
	for _, g := range route.GetGroups() {
		if count := int(g.GetConsumers() & math.MaxInt32); count > 0 && len(g.GetName()) > 0 {
			c.Groups = append(c.Groups, packet.Consumers{Name: string(g.GetName()), Count: count, Window: int(g.GetWindow() & math.MaxInt32)})
		}
	}
	return c
}
