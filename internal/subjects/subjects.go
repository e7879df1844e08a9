// Package subjects lists the subjects of a JetStream stream, and so the keys of a bucket. It asks the stream's leader,
// which needs no consumer and does not lag as a replica may.
package subjects

import (
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// pageOverlap is how far a page reaches back into the last, since deletions shift the pages meanwhile.
const pageOverlap = 5000

// Request asks for one page. It is sent as JSON to InfoSubject.
type Request struct {
	Filter string `json:"subjects_filter,omitempty"`
	Offset int    `json:"offset,omitempty"`
}

// Page is JetStream's answer to a Request.
type Page struct {
	jetstream.StreamInfo
	Total int                 `json:"total"`
	Limit int                 `json:"limit"`
	Error *jetstream.APIError `json:"error"`
}

// InfoSubject returns where a stream takes a Request.
func InfoSubject(stream string) string { return "$JS.API.STREAM.INFO." + stream }

// List returns, in no order, the subjects that match a filter and have a message, which may be a tombstone. It misses
// none that has had a message ever since the stream's sequence number asOf. The function ask fetches each page.
func List(filter string, ask func(Request) (*Page, error)) (all []string, asOf uint64, _ error) {
	for offset := 0; ; {
		page, err := ask(Request{filter, offset})
		if err != nil {
			return nil, 0, err
		}
		listed := slices.Collect(maps.Keys(page.State.Subjects))
		if offset == 0 && page.Total <= len(listed) {
			return listed, page.State.LastSeq, nil
		}
		slices.Sort(listed) // as the server's pages are
		if offset == 0 {
			all, asOf = listed, page.State.LastSeq
		} else if last := all[len(all)-1]; len(listed) == 0 || listed[0] > last { // deletions have undone the overlap
			offset = max(offset-page.Limit/2, 0)
			continue
		} else {
			all = append(all, slices.DeleteFunc(listed, func(subject string) bool { return subject <= last })...)
		}
		offset += len(page.State.Subjects)
		if offset >= page.Total {
			return all, asOf, nil
		}
		offset -= min(pageOverlap, page.Limit/2)
	}
}
