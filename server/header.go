package server

import (
	"net/http"
	"strings"
)

// headerSnapshot is a header as it was at one moment. Taking a small one allocates nothing.
type headerSnapshot struct {
	fields    []headerField
	fewFields [4]headerField
	fewValues [4]string
}

type headerField struct {
	name   string
	values []string
}

func (s *headerSnapshot) take(h http.Header) {
	s.fields = s.fewFields[:0]
	spare := s.fewValues[:]
	if len(h) > len(s.fewFields) {
		s.fields, spare = make([]headerField, 0, len(h)), make([]string, len(h))
	}
	for name, values := range h {
		if n := len(values); n > 0 {
			if n > len(spare) {
				spare = make([]string, n+len(h))
			}
			copy(spare, values)
			values, spare = spare[:n:n], spare[n:]
		}
		s.fields = append(s.fields, headerField{name, values})
	}
}

// restore makes h what the snapshot was taken of.
func (s *headerSnapshot) restore(h http.Header) {
	clear(h)
	for _, f := range s.fields {
		h[f.name] = f.values
	}
}

// trailersIn returns the fields of a handler's final header that are trailers to the header in the snapshot.
func (s *headerSnapshot) trailersIn(final http.Header) (trailers []headerField) {
	add := func(name string) {
		trailers = append(trailers, headerField{name, append([]string(nil), final[name]...)})
	}
	for name := range final {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			add(name)
		}
	}
	for _, f := range s.fields {
		if f.name != "Trailer" {
			continue
		}
		for _, declared := range f.values {
			for name := range strings.SplitSeq(declared, ",") {
				add(http.CanonicalHeaderKey(strings.TrimSpace(name)))
			}
		}
	}
	return trailers
}
