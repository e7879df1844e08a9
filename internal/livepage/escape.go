package livepage

import (
	"net/url"
	"strings"
)

// Escape percent-encodes a key, of which JSON would alter some bytes. The result fits a URL's query, or a segment of its path.
func Escape(key string) string {
	if key == "." || key == ".." {
		return strings.Repeat("%2E", len(key))
	}
	return strings.ReplaceAll(url.QueryEscape(key), "+", "%20")
}
