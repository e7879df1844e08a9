package endpoint

import (
	"net/http"
	"strings"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

// idempotency returns the option that makes the request's Idempotency-Key its ID, if it has one.
func (x *exchange) idempotency() ([]eventbus.SendOption, error) {
	ids := x.r.Header.Values("Idempotency-Key")
	switch {
	case len(ids) == 0:
		return nil, nil
	case len(ids) > 1:
		return nil, refuse(http.StatusBadRequest, "there is more than one Idempotency-Key")
	}
	return []eventbus.SendOption{entity.ID(unquote(ids[0]))}, nil
}

// unquote reads a string of RFC 9651, and passes over its parameters. It returns anything else as it is: the header's
// draft standard has the quotes, and many clients leave them out.
func unquote(field string) string {
	rest, isQuoted := strings.CutPrefix(field, `"`)
	if !isQuoted {
		return field
	}
	var bare []byte
	for ; rest != "" && rest[0] != '"'; rest = rest[1:] {
		if strings.HasPrefix(rest, `\"`) || strings.HasPrefix(rest, `\\`) {
			rest = rest[1:]
		} else if rest[0] == '\\' {
			return field
		}
		bare = append(bare, rest[0])
	}
	if rest != `"` && !strings.HasPrefix(rest, `";`) {
		return field
	}
	return string(bare)
}
