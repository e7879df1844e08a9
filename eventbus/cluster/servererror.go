package cluster

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
)

// errorScanner finds the -ERR lines in what a server sends. The client closes for good on one that it does
// not know, and has no option against that, whereas after a failed read it reconnects.
type errorScanner struct {
	line        []byte // the control line so far
	payload     int    // the bytes before the next control line
	lines       int
	established bool // the first PONG has come; until then the client deals with errors well
}

// scan returns how much of data the client may see. With an error that stops short of the line's end,
// so the client never acts on the line.
func (s *errorScanner) scan(data []byte) (int, error) {
	for at := 0; at < len(data); {
		if s.payload > 0 {
			n := min(s.payload, len(data)-at)
			at, s.payload = at+n, s.payload-n
			continue
		}
		end := bytes.IndexByte(data[at:], '\n')
		if end < 0 {
			s.line = append(s.line, data[at:]...)
			break
		}
		s.line = append(s.line, data[at:at+end]...)
		if err := s.endLine(bytes.TrimSpace(s.line)); err != nil {
			return at + end, err
		}
		at, s.line, s.lines = at+end+1, s.line[:0], s.lines+1
	}
	return len(data), nil
}

func (s *errorScanner) endLine(line []byte) error {
	operation, rest, _ := bytes.Cut(line, []byte(" "))
	switch string(operation) {
	case "MSG", "HMSG":
		size, _ := strconv.Atoi(string(rest[bytes.LastIndexByte(rest, ' ')+1:])) // the client refuses a bad one
		s.payload = size + len("\r\n")
	case "PONG":
		s.established = true
	case "-ERR":
		text := bytes.Trim(rest, "' ")
		lower := bytes.ToLower(text)
		survivable := bytes.HasPrefix(lower, []byte(nats.PERMISSIONS_ERR)) || bytes.HasPrefix(lower, []byte(nats.MAX_SUBSCRIPTIONS_ERR))
		if s.established && !survivable {
			return fmt.Errorf("the server reports %.200q", text)
		}
	}
	return nil
}
