package entity

import (
	"cmp"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// location is that of the call's entity.
func (c *call) location() records.Location {
	if c.shard != nil {
		return c.shard.id.At(c.key)
	}
	return records.At(c.to.kind.name, c.key)
}

// message returns the call as it is stored. A derived ID takes the place of a user's, so that every release gives the
// turn the same ID. A first header with no name, which no user's has, says that it needs no receipt.
func (c *call) message(derivedID string, replyTo *storev1.ReplyTo) *storev1.Message {
	m := &storev1.Message{
		Format:   records.Format,
		Method:   c.to.method,
		Encoding: storev1.Encoding(c.body.encoding),
		Body:     c.body.data,
		Id:       []byte(c.id),
	}
	if replyTo != nil {
		m.Format, m.ReplyTo = records.WorkflowFormat, replyTo
	}
	if derivedID != "" {
		m.Id = []byte(derivedID)
		m.Headers = []*storev1.Header{{}}
	}
	for _, h := range c.headers {
		m.Headers = append(m.Headers, &storev1.Header{Name: []byte(h.Name), Value: []byte(h.Value)})
	}
	return m
}

// fromMessage undoes message.
func (c *call) fromMessage(method string, m *storev1.Message) {
	c.to = newTarget(c.shard.kind.kindID, method)
	c.id = string(m.GetId())
	c.body = storedValue(m.GetEncoding(), m.GetBody())
	c.stored.replyTo = m.GetReplyTo()
	headers := m.GetHeaders()
	if len(headers) > 0 && len(headers[0].GetName()) == 0 {
		c.stored.turnID = c.turnID(c.id)
		c.id = ""
		headers = headers[1:]
	}
	for _, h := range headers {
		c.headers = append(c.headers, packet.Header{Name: string(h.GetName()), Value: string(h.GetValue())})
	}
}

func storedValue(encoding storev1.Encoding, data []byte) value {
	return value{data: data, encoding: cmp.Or(codec.Encoding(encoding), -1)} // which no codec reads
}
