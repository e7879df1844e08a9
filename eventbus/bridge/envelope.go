package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
)

const (
	maxReplyAddress = 36 // a UUID
	maxHeaders      = 64
)

// The types of envelope that need no permission.
const (
	ping       Action = "ping"
	unregister Action = "unregister"
)

// refusal is the body of an error frame that answers no request. These are Vert.x's, but for the last three.
type refusal string

const (
	invalidJSON         refusal = "invalid_json"
	missingType         refusal = "missing_type"
	missingAddress      refusal = "missing_address"
	invalidType         refusal = "invalid_type"
	invalidReplyAddress refusal = "invalid_reply_address"
	accessDenied        refusal = "access_denied"
	authError           refusal = "auth_error"
	maxHandlersReached  refusal = "max_handlers_reached"
	addressTooLong      refusal = "max_address_length_reached"
	alreadyRegistered   refusal = "address_already_registered"
	registrationFailure refusal = "registration_failure"
	invalidHeaders      refusal = "invalid_headers"
	invalidBody         refusal = "invalid_body"
	notDelivered        refusal = "not_delivered"
)

// envelope is what a client sends.
type envelope struct {
	Type    Action                     `json:"type"`
	Address string                     `json:"address"`
	Body    json.RawMessage            `json:"body"`
	Headers map[string]json.RawMessage `json:"headers"`
	// ReplyAddress is only a label to echo. It never becomes an address on the bus.
	ReplyAddress string `json:"replyAddress"`
}

func decodeEnvelope(data []byte) (*envelope, refusal) {
	e := new(envelope)
	switch err := json.Unmarshal(data, e); {
	case err != nil:
		return nil, invalidJSON
	case e.Type == "":
		return nil, missingType
	case e.Type == ping:
	case e.Address == "":
		return nil, missingAddress
	case !slices.Contains([]Action{Send, Publish, Register, unregister}, e.Type):
		return nil, invalidType
	case len(e.Address) > maxAddress:
		return nil, addressTooLong
	case len(e.ReplyAddress) > maxReplyAddress:
		return nil, invalidReplyAddress
	case len(e.Headers) > maxHeaders:
		return nil, invalidHeaders
	}
	return e, ""
}

// isTraceHeader reports whether a header stays on its side of the bridge: a client may not choose what is sampled, or
// see what baggage says.
func isTraceHeader(name string) bool {
	return strings.EqualFold(name, "traceparent") || strings.EqualFold(name, "tracestate") || strings.EqualFold(name, "baggage")
}

// options returns the envelope's headers. A value that is not a string is its JSON.
func (e *envelope) options() (opts []eventbus.SendOption) {
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		value := string(e.Headers[name])
		_ = json.Unmarshal(e.Headers[name], &value) // which leaves anything but a string as it is
		if !isTraceHeader(name) {
			opts = append(opts, eventbus.Header(name, value))
		}
	}
	return opts
}

var errBody = errors.New("the body does not have the address's type")

// decodeBody takes a missing body only for a type that can mean nothing, so that no handler is given a nil pointer,
// or a zero that the client never sent.
func decodeBody[T any](data json.RawMessage) (body T, err error) {
	t := reflect.TypeFor[T]()
	if len(data) == 0 || string(data) == "null" {
		if t.Size() == 0 || t.Kind() == reflect.Interface || t.Kind() == reflect.Slice {
			return body, nil
		}
		return body, fmt.Errorf("%w: it is missing", errBody)
	}
	if err := codec.DecodeFromClient(data, &body); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // whose own text names Go's types
			return body, fmt.Errorf("%w: unexpected %.100s at %.200q", errBody, wrong.Value, "."+wrong.Field)
		}
		return body, fmt.Errorf("%w: %.200s", errBody, err.Error())
	}
	return body, nil
}

// headers go to a client as an object, in which a repeated name has an array.
type headers map[string]headerValues

type headerValues []string

func (vs headerValues) MarshalJSON() ([]byte, error) {
	if len(vs) == 1 {
		return json.Marshal(vs[0])
	}
	return json.Marshal([]string(vs))
}

func headersOf(all iter.Seq2[string, string]) headers {
	hs := headers{}
	for name, value := range all {
		if !isTraceHeader(name) {
			hs[name] = append(hs[name], value)
		}
	}
	return hs
}

// What a client is sent.
type (
	received struct {
		Type         string          `json:"type"`
		Address      string          `json:"address"`
		Body         json.RawMessage `json:"body"`
		ReplyAddress string          `json:"replyAddress,omitempty"`
		Headers      headers         `json:"headers,omitempty"`
	}
	failed struct {
		Type        string `json:"type"`
		Address     string `json:"address"`
		FailureCode int    `json:"failureCode"`
		FailureType string `json:"failureType"`
		Message     string `json:"message"`
	}
	refused struct {
		Type    string  `json:"type"`
		Body    refusal `json:"body"`
		Message string  `json:"message,omitempty"`
	}
)
