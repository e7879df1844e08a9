package storage

import "strings"

// Range is some of a partition's keys.
type Range struct {
	Partition
	// ID, unless it is empty, selects the keys that have it.
	ID string
	// AfterID and AfterItem select the keys that come after the key with that ID and item.
	AfterID, AfterItem string
	// BeforeID, unless it is empty, selects the keys whose ID is less.
	BeforeID string
	// Limit, unless it is zero, selects the first so many.
	Limit int
	// Backward gives the same keys from the last to the first, so Limit and a scan's bytes count from the last. It
	// is for keys that have no Item, since After could not go on from the middle of an ID.
	Backward bool
}

// After returns the rest of the range, past a key in the range's direction.
func (r Range) After(key Key) Range {
	if r.Backward {
		r.BeforeID = key.ID
		return r
	}
	r.AfterID, r.AfterItem = key.ID, key.Item
	return r
}

// pastEveryID is greater than any ID.
var pastEveryID = strings.Repeat("\xff", MaxID+1)

// Bounds returns the least key that the range can have, and an ID that is greater than those of its keys. But for
// its limit, the range is all that lies between them.
func (r Range) Bounds() (from Key, beforeID string) {
	from = Key{r.Partition, r.AfterID, r.AfterItem + "\x00"}
	if r.ID > r.AfterID {
		from = Key{Partition: r.Partition, ID: r.ID}
	}
	beforeID = pastEveryID
	if r.ID != "" {
		beforeID = r.ID + "\x00"
	}
	if r.BeforeID != "" {
		beforeID = min(beforeID, r.BeforeID)
	}
	return from, beforeID
}

// Entry is a record that was found, with its key.
type Entry struct {
	Key Key
	Record
}

// Size is what the entry counts towards a scan's limit in bytes. The partition is shared, and is left out.
func (e Entry) Size() int { return len(e.Key.ID) + len(e.Key.Item) + len(e.Value) }

// Page is what one scan returns.
type Page struct {
	Entries []Entry
	// More is false only if the range has nothing after the entries, whatever its limit. If it is true, there is at
	// least one entry to go on from.
	More bool
}

// Pager fills a Page for a backend that comes to a range's records in its order.
type Pager struct {
	Page
	Limit, MaxBytes int
	size            int
}

// Admit is called for each record, and reports whether to Add it. If not, the page is complete and has More.
func (p *Pager) Admit() bool {
	count := len(p.Entries)
	p.More = count > 0 && (count == p.Limit || p.size >= p.MaxBytes)
	return !p.More
}

// Add appends an entry to the page.
func (p *Pager) Add(e Entry) {
	p.Entries = append(p.Entries, e)
	p.size += e.Size()
}
