package admin

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// belowMount returns the unescaped segments of the path that follow the handler's mount point. The root is one empty segment.
//
// A handler is not told where it is mounted. So the route begins with the first segment that can begin one, after those
// that a ServeMux has matched.
func belowMount(r *http.Request) []string {
	segments := segmentsOf(r.URL)
	segments = segments[min(matchedByMux(r), len(segments)):]
	start := slices.IndexFunc(segments, beginsRoute)
	switch {
	case start >= 0:
		return segments[start:]
	case len(segments) == 0 || segments[len(segments)-1] == "" && mayBeMountPoint(r, segments):
		return []string{""}
	}
	return segments
}

// mayBeMountPoint is for a path that ends with a slash, and of whose segments a ServeMux has left those.
func mayBeMountPoint(r *http.Request, segments []string) bool {
	pattern := patternOf(r)
	if !isStripped(r) {
		return len(pattern) == 0 // nothing says where it is mounted
	}
	fits := func(part, segment string) bool { return part == segment || strings.HasPrefix(part, "{") }
	return slices.EqualFunc(pattern, segments, fits) // the mux comes after the stripping
}

func beginsRoute(segment string) bool {
	return segment != "" && slices.ContainsFunc(routes, func(r route) bool {
		first, _, _ := strings.Cut(r.path, "/")
		return first == segment
	})
}

func segmentsOf(u *url.URL) []string {
	path := u.EscapedPath()
	// EscapedPath forgets which slashes were escaped if the client has left any other byte unescaped.
	unescaped, err := url.PathUnescape(u.RawPath)
	if err == nil && unescaped == u.Path {
		path = u.RawPath
	}
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // the whole has been unescaped before
	}
	return segments
}

// isStripped reports whether the path has lost a prefix since the client sent it.
func isStripped(r *http.Request) bool {
	sent, err := url.ParseRequestURI(r.RequestURI)
	return err == nil && sent.Path != r.URL.Path
}

// patternOf returns the segments of the pattern by which a ServeMux has found the handler, or none.
func patternOf(r *http.Request) []string {
	if strings.HasSuffix(r.Pattern, "*") { // that of another router, such as chi, which need not begin at the root
		return nil
	}
	return strings.Split(r.Pattern, "/")[1:] // without a method and a host
}

// matchedByMux returns how many of the path's segments are those of the pattern at which the handler is mounted.
func matchedByMux(r *http.Request) int {
	parts := patternOf(r)
	if len(parts) == 0 || isStripped(r) {
		return 0
	}
	last := parts[len(parts)-1]
	switch {
	case last == "" || strings.HasSuffix(last, "...}"):
		return len(parts) - 1
	case slices.ContainsFunc(parts, beginsRoute): // the pattern is that of one route
		return 0
	}
	return len(parts)
}
