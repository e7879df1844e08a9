package bridge

import (
	"bytes"
	"encoding/json"
	"errors"
)

// framing is how envelopes go in WebSocket messages.
type framing int

const (
	// plainFraming has one envelope in each message.
	plainFraming framing = iota
	// sockJSFraming has arrays of strings, each an envelope, and from the server a letter before each message.
	sockJSFraming
)

// The SockJS messages that carry no envelope.
var (
	sockJSOpen      = []byte("o")
	sockJSHeartbeat = []byte("h")
	sockJSClose     = []byte(`c[3000,"Go away!"]`)
)

// frame is an envelope as a whole message in each framing.
type frame [2][]byte

func frameOf[E received | failed | refused](envelope E) frame {
	plain, _ := json.Marshal(envelope) // nothing in these types can fail, given a body that is JSON
	quoted, _ := json.Marshal(string(plain))
	return frame{plainFraming: plain, sockJSFraming: append(append([]byte("a["), quoted...), ']')}
}

var errFraming = errors.New("a SockJS message must be a string or an array of strings")

// split returns the envelopes in a client's message.
func (f framing) split(message []byte) ([]string, error) {
	if f == plainFraming {
		return []string{string(message)}, nil
	}
	var envelopes []string
	var err error
	switch message = bytes.TrimSpace(message); {
	case len(message) == 0:
	case message[0] == '"':
		envelopes = make([]string, 1)
		err = json.Unmarshal(message, &envelopes[0])
	case message[0] == '[':
		err = json.Unmarshal(message, &envelopes)
	default:
		err = errFraming
	}
	if err != nil {
		return nil, errFraming
	}
	return envelopes, nil
}

// maxJoined bounds a message that is made of several, well within what any client takes.
const maxJoined = 16 << 10

// next returns a message that stands for the first few of queued, so that a client that is behind costs fewer writes.
func (f framing) next(queued [][]byte) (message []byte, rest [][]byte) {
	n, size := 0, 0
	for f == sockJSFraming && n < len(queued) && queued[n][0] == 'a' && size+len(queued[n]) <= maxJoined {
		n, size = n+1, size+len(queued[n])
	}
	if n < 2 {
		return queued[0], queued[1:]
	}
	message = append(make([]byte, 0, size), "a["...)
	for _, one := range queued[:n] {
		message = append(append(message, one[len("a["):len(one)-1]...), ',')
	}
	message[len(message)-1] = ']'
	return message, queued[n:]
}
