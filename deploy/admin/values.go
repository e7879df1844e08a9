package admin

import (
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/vertigo/vertigo/internal/livepage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// keyView gives a key twice, since a string of JSON cannot have every byte.
type keyView struct {
	Key string `json:"key"`
	// Escaped is exact, and fits both a path and a query.
	Escaped string `json:"escapedKey"`
}

func viewKey(key string) keyView { return keyView{key, livepage.Escape(key)} }

// splitValue returns a user's value as JSON if it is that, and else as bytes.
func splitValue(encoding storev1.Encoding, data []byte) (json.RawMessage, []byte) {
	if encoding == storev1.Encoding_ENCODING_JSON && utf8.Valid(data) && json.Valid(data) {
		return data, nil
	}
	return nil, data
}

// messageView is what a send or a reminder carries.
type messageView struct {
	Body      json.RawMessage   `json:"body,omitempty"`
	BodyBytes []byte            `json:"bodyBase64,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	// Unreadable is why its record cannot be decoded.
	Unreadable string `json:"unreadable,omitempty"`
}

func viewMessage(m *storev1.Message, unreadable error) messageView {
	view := messageView{Headers: map[string]string{}, Unreadable: textOf(unreadable)}
	view.Body, view.BodyBytes = splitValue(m.GetEncoding(), m.GetBody())
	for _, h := range m.GetHeaders() {
		if len(h.GetName()) > 0 { // one with no name is the runtime's own
			view.Headers[string(h.GetName())] = string(h.GetValue())
		}
	}
	return view
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// timeText is empty for the zero time. A time.Time would fail to encode after the year 9999, which a reminder may be set for.
func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// nanosText is timeText for nanoseconds since 1970.
func nanosText(nanos int64) string {
	if nanos == 0 {
		return ""
	}
	return timeText(time.Unix(0, nanos))
}
