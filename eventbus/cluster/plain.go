package cluster

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vertigo/vertigo/internal/transport"
)

// A plain envelope has a kind, an address and a body, and nothing else. Streams are made of them, and the
// generated code costs more for one than its body's JSON does, so they are written and read in place.
// A fuzz test holds this file to the generated code.

// The numbers of the fields of wirev1.Envelope and wirev1.Body.
const (
	kindField, addressField, bodyField  = 1, 2, 4
	encodingField, typeField, dataField = 1, 2, 3

	kindTag = kindField<<3 | byte(protowire.VarintType)
)

func isPlain(p *transport.Packet) bool {
	return p.Kind != transport.AnswerPacket && p.ID == 0 && p.Answers == 0 && len(p.Headers) == 0 && p.Group == ""
}

func appendPlain(b []byte, p *transport.Packet) []byte {
	tag := func(b []byte, field protowire.Number) []byte {
		return protowire.AppendTag(b, field, protowire.BytesType)
	}
	body := &p.Body
	size := 3 + protowire.SizeBytes(len(body.Encoding)) + protowire.SizeBytes(len(body.Type)) + protowire.SizeBytes(len(body.Data))
	b = protowire.AppendString(tag(append(b, kindTag, byte(p.Kind)), addressField), p.Address)
	b = protowire.AppendVarint(tag(b, bodyField), uint64(size))
	b = protowire.AppendString(tag(b, encodingField), body.Encoding)
	b = protowire.AppendString(tag(b, typeField), body.Type)
	return protowire.AppendBytes(tag(b, dataField), body.Data)
}

// parsePlain reports false for any envelope that appendPlain would not have written. The strings of p are
// kept where they are the same again, and its body's data is part of envelope.
func parsePlain(envelope []byte, p *transport.Packet) bool {
	if len(envelope) < 2 || envelope[0] != kindTag || envelope[1] >= 0x80 {
		return false
	}
	address, rest, hasAddress := cutField(envelope[2:], addressField)
	body, rest, hasBody := cutField(rest, bodyField)
	encoding, body, hasEncoding := cutField(body, encodingField)
	typeName, body, hasType := cutField(body, typeField)
	data, body, hasData := cutField(body, dataField)
	if !hasAddress || !hasBody || !hasEncoding || !hasType || !hasData || len(rest)+len(body) > 0 ||
		!utf8.Valid(encoding) || !utf8.Valid(typeName) {
		return false
	}
	*p = transport.Packet{
		Kind: transport.PacketKind(envelope[1]), Address: reuse(p.Address, address),
		Body: transport.Encoded{Encoding: reuse(p.Body.Encoding, encoding), Type: reuse(p.Body.Type, typeName), Data: data},
	}
	return true
}

func reuse(last string, text []byte) string {
	if last == string(text) {
		return last
	}
	return string(text)
}

// cutField takes a field of bytes, whose number is below 16, from the start of data.
func cutField(data []byte, field byte) (value, rest []byte, ok bool) {
	if len(data) == 0 || data[0] != field<<3|byte(protowire.BytesType) {
		return nil, nil, false
	}
	value, n := protowire.ConsumeBytes(data[1:])
	if n < 0 {
		return nil, nil, false
	}
	return value[:len(value):len(value)], data[1+n:], true
}
