package main

import (
	"bytes"
	"encoding/binary"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

type header struct {
	ID              control.ID
	Size, ReplySize uint32
}

// message owns its padding, so that whatever holds on to messages shows in the heap.
type message struct {
	header
	padding []byte
}

func address(s control.Stream) eventbus.Address[message, message] {
	return eventbus.NewAddress[message, message](s.Address())
}

func newMessage(h header) message {
	return message{h, bytes.Repeat([]byte{byte(h.ID.Number)}, int(h.Size))}
}

func (m message) whole() bool {
	return len(m.padding) == int(m.Size) && bytes.Count(m.padding, []byte{byte(m.ID.Number)}) == len(m.padding)
}

func encode(m message) ([]byte, error) {
	data, err := binary.Append(nil, binary.LittleEndian, m.header)
	return append(data, m.padding...), err
}

func decode(data []byte) (m message, err error) {
	n, err := binary.Decode(data, binary.LittleEndian, &m.header)
	m.padding = bytes.Clone(data[n:])
	return m, err
}
