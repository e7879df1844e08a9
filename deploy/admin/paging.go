package admin

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"iter"
	"maps"
	"net/http"
	"strconv"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	usualLimit = 100
	maxLimit   = 1000
	// pageBytes ends a page with the item that brings its JSON to so many.
	pageBytes = 1 << 20
)

// page is a part of a list. Each item has a position: bytes that only its list understands.
type page struct {
	limit int
	after string // the position that it follows, or empty for the first page

	items   []json.RawMessage
	size    int
	last    string // the position of the last item
	hasMore bool
}

func firstPage() *page { return &page{limit: usualLimit, items: []json.RawMessage{}} }

// askedPage returns the empty page that the query describes.
func (c *call) askedPage(usual, most int) (*page, error) {
	p := firstPage()
	p.limit = usual
	if c.query.Has("limit") {
		p.limit, _ = strconv.Atoi(c.query.Get("limit")) // out of range after an error
	}
	if p.limit < 1 || p.limit > most {
		return nil, refuse(http.StatusBadRequest, "limit must be a whole number from 1 to %d", most)
	}
	after, err := base64.RawURLEncoding.DecodeString(c.query.Get("after"))
	if err != nil {
		return nil, errBadCursor
	}
	p.after = string(after)
	return p, nil
}

var errBadCursor = refuse(http.StatusBadRequest, `the parameter "after" is not a cursor of this list`)

// admits is called for each item that is left, and reports whether to add it.
func (p *page) admits() bool {
	p.hasMore = len(p.items) >= p.limit || p.size >= pageBytes
	return !p.hasMore
}

func (p *page) add(position string, item any) error {
	data, err := json.Marshal(item)
	if err != nil {
		return err
	}
	p.items = append(p.items, data)
	p.size += len(data)
	p.last = position
	return nil
}

// cursor is empty for the last page.
func (p *page) cursor() string {
	if !p.hasMore {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString([]byte(p.last))
}

// linkNext names the next page, if there is one, by a reference that holds at any mount point.
func (c *call) linkNext(p *page) {
	if p.hasMore {
		query := maps.Clone(c.query)
		query.Set("after", p.cursor())
		c.w.Header().Set("Link", "<?"+query.Encode()+`>; rel="next"`)
	}
}

// listing returns the handler of a route whose answer is a page of a list.
func listing(fill func(*call, *page) error) func(*call) error {
	return func(c *call) error {
		p, err := c.askedPage(usualLimit, maxLimit)
		if err != nil {
			return err
		}
		err = fill(c, p)
		if err != nil {
			return err
		}
		c.linkNext(p)
		return c.reply(p.items)
	}
}

// fillSorted fills a page from a list that is in memory, and in the order of its positions.
func fillSorted[T any](p *page, all []T, position func(int) string, describe func(T) (any, error)) error {
	for i, one := range all {
		if position(i) <= p.after {
			continue
		}
		if !p.admits() {
			break
		}
		item, err := describe(one)
		if err != nil {
			return err
		}
		err = p.add(position(i), item)
		if err != nil {
			return err
		}
	}
	return nil
}

// fillStored fills a page from the store.
func fillStored(p *page, found iter.Seq2[storage.Entry, error], describe func(storage.Entry) (any, error)) error {
	for entry, err := range found {
		if err != nil || !p.admits() {
			return err
		}
		item, err := describe(entry)
		if err != nil {
			return err
		}
		err = p.add(positionOf(entry.Key), item)
		if err != nil {
			return err
		}
	}
	return nil
}

// positionOf returns a record's shard and the length of its ID, in two bytes each, and then its ID and item.
func positionOf(key storage.Key) string {
	head := binary.BigEndian.AppendUint16(nil, key.Shard)
	head = binary.BigEndian.AppendUint16(head, uint16(len(key.ID)))
	return string(head) + key.ID + key.Item
}

// parsePosition undoes positionOf. The empty position comes before all keys.
func parsePosition(position string) (key storage.Key, _ error) {
	if position == "" {
		return key, nil
	}
	if len(position) < 4 {
		return key, errBadCursor
	}
	head, rest := []byte(position[:4]), position[4:]
	length := int(binary.BigEndian.Uint16(head[2:]))
	if length == 0 || length > min(len(rest), storage.MaxID) || len(rest)-length > storage.MaxItem {
		return key, errBadCursor
	}
	key.Shard = binary.BigEndian.Uint16(head)
	key.ID, key.Item = rest[:length], rest[length:]
	return key, nil
}
