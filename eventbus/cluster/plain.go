package cluster

import (
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vertigo/vertigo/internal/packet"
)

// A plain envelope has a kind, an address and a body, and may ask for an answer or be one. Most are plain, and the
// generated code costs more for one than its body's JSON does, so they are written and read in place.
// A fuzz test holds this file to the generated code.

// The numbers of the fields of wirev1.Envelope, wirev1.Body and wirev1.ReplyRoute.
const (
	kindField, addressField, bodyField  = 1, 2, 4
	replyRouteField, answersField       = 5, 6
	encodingField, typeField, dataField = 1, 2, 3
	idField, timeoutField               = 1, 2

	kindTag = kindField<<3 | byte(protowire.VarintType)
)

func isPlain(p *packet.Packet) bool {
	return p.Failure == nil && !p.Converses && len(p.Headers) == 0 && p.Group == ""
}

func appendPlain(b []byte, p *packet.Packet) []byte {
	tag := func(b []byte, field protowire.Number) []byte {
		return protowire.AppendTag(b, field, protowire.BytesType)
	}
	body := &p.Body
	size := 3 + protowire.SizeBytes(len(body.Encoding)) + protowire.SizeBytes(len(body.Type)) + protowire.SizeBytes(len(body.Data))
	b = protowire.AppendString(tag(append(b, kindTag, byte(p.Kind)), addressField), p.Address)
	b = protowire.AppendVarint(tag(b, bodyField), uint64(size))
	b = protowire.AppendString(tag(b, encodingField), body.Encoding)
	b = protowire.AppendString(tag(b, typeField), body.Type)
	b = protowire.AppendBytes(tag(b, dataField), body.Data)
	if p.ID != 0 {
		route := appendNumber(appendNumber(make([]byte, 0, 24), idField, p.ID), timeoutField, uint64(p.Timeout))
		b = protowire.AppendBytes(tag(b, replyRouteField), route)
	}
	return appendNumber(b, answersField, p.Answers)
}

// parsePlain reports false for any envelope that appendPlain would not have written. The strings of p are
// kept where they are the same again, and its body's data is part of envelope.
func parsePlain(envelope []byte, p *packet.Packet) bool {
	if len(envelope) < 2 || envelope[0] != kindTag || envelope[1] >= 0x80 {
		return false
	}
	address, rest, hasAddress := cutField(envelope[2:], addressField)
	body, rest, hasBody := cutField(rest, bodyField)
	encoding, body, hasEncoding := cutField(body, encodingField)
	typeName, body, hasType := cutField(body, typeField)
	data, body, hasData := cutField(body, dataField)
	if !hasAddress || !hasBody || !hasEncoding || !hasType || !hasData || len(body) > 0 {
		return false
	}
	var id, timeout uint64
	if route, after, asks := cutField(rest, replyRouteField); asks {
		id, route = cutNumber(route, idField)
		if timeout, route = cutNumber(route, timeoutField); id == 0 || len(route) > 0 {
			return false
		}
		rest = after
	}
	answers, rest := cutNumber(rest, answersField)
	last := p.Body
	if last.Encoding != string(encoding) || last.Type != string(typeName) {
		if !utf8.Valid(encoding) || !utf8.Valid(typeName) {
			return false
		}
		last.Encoding, last.Type = string(encoding), string(typeName)
	}
	if p.Address != string(address) {
		p.Address = string(address)
	}
	last.Data = data
	*p = packet.Packet{
		Kind: packet.Kind(envelope[1]), Address: p.Address, Body: last,
		ID: id, Timeout: time.Duration(timeout), Answers: answers,
	}
	return len(rest) == 0
}

// cutNumber takes a number, whose field is below 16, from the start of data. If it is not there, it is zero.
func cutNumber(data []byte, field byte) (value uint64, rest []byte) {
	if len(data) > 0 && data[0] == field<<3|byte(protowire.VarintType) {
		if value, n := protowire.ConsumeVarint(data[1:]); n > 0 {
			return value, data[1+n:]
		}
	}
	return 0, data
}

// cutField takes a field of bytes, whose number is below 16, from the start of data.
func cutField(data []byte, field byte) (value, rest []byte, ok bool) {
	if len(data) == 0 || data[0] != field<<3|byte(protowire.BytesType) {
		return nil, nil, false
	}
	if len(data) > 1 && data[1] < 0x80 && int(data[1])+2 <= len(data) { // a length of one byte
		end := int(data[1]) + 2
		return data[2:end:end], data[end:], true
	}
	value, n := protowire.ConsumeBytes(data[1:])
	if n < 0 {
		return nil, nil, false
	}
	return value[:len(value):len(value)], data[1+n:], true
}
