package endpoint

import (
	"net/http"
	"strings"
)

const idHeader = "Idempotency-Key"

// withBareID returns r, or a copy whose Idempotency-Key has lost its quotes. The header's draft standard has them, and
// many clients leave them out.
func withBareID(r *http.Request) *http.Request {
	ids := r.Header.Values(idHeader)
	if len(ids) != 1 {
		return r
	}
	bare, isQuoted := unquote(ids[0])
	if !isQuoted {
		return r
	}
	copied := *r // a handler must not change its request
	copied.Header = r.Header.Clone()
	copied.Header.Set(idHeader, bare)
	return &copied
}

// unquote reads a string of RFC 9651, and passes over its parameters. It reports false for anything else.
func unquote(field string) (string, bool) {
	rest, isQuoted := strings.CutPrefix(field, `"`)
	if !isQuoted {
		return "", false
	}
	var bare []byte
	for ; rest != "" && rest[0] != '"'; rest = rest[1:] {
		if strings.HasPrefix(rest, `\"`) || strings.HasPrefix(rest, `\\`) {
			rest = rest[1:]
		} else if rest[0] == '\\' {
			return "", false
		}
		bare = append(bare, rest[0])
	}
	return string(bare), rest == `"` || strings.HasPrefix(rest, `";`)
}
