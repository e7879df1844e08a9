package packet

import (
	"slices"
	"strings"
)

// Headers are a message's. Their names ignore case. A pointer to them is an OpenTelemetry TextMapCarrier.
type Headers []Header

// Get returns the first value of a header, or "".
func (hs Headers) Get(name string) string {
	for _, h := range hs {
		if strings.EqualFold(h.Name, name) {
			return h.Value
		}
	}
	return ""
}

// With returns a copy in which a header has exactly these values.
func (hs Headers) With(name string, values ...string) Headers {
	hs = slices.DeleteFunc(slices.Clone(hs), func(h Header) bool { return strings.EqualFold(h.Name, name) })
	for _, value := range values {
		hs = append(hs, Header{Name: name, Value: value})
	}
	return hs
}

// Set replaces hs with a copy that has the header.
func (hs *Headers) Set(name, value string) { *hs = hs.With(name, value) }

// Keys returns the names.
func (hs Headers) Keys() (names []string) {
	for _, h := range hs {
		names = append(names, h.Name)
	}
	return names
}
