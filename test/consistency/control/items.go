package control

// Calls of items, which are the entities that have an index, a feed and watchers. A Value is an item's Stamp.
const (
	PutItem    Action = "put-item"    // into the group To at the order N, and gives the Value that was there
	DeleteItem Action = "delete-item" // likewise
	SpoilItem  Action = "spoil-item"  // does as PutItem in a turn that then fails
	GetItem    Action = "get-item"    // gives the Value, and the Item if there is one
	WatchItem  Action = "watch-item"  // gives the first Value of a Watch. A node's first for each key goes on for its life
	ListItems  Action = "list-items"  // gives the Listing of the group To, page by page, descending if N is negative
	ScanItems  Action = "scan-items"  // gives a Listing of all that are stored, without the index
)

// Item is the state of an item. The zero value stands for none.
type Item struct {
	Stamp    int64  // the ID of the call that wrote it
	Previous int64  // the Stamp that it replaced
	Group    string // in the index
	Order    int64
}

// Entry is an item with its key.
type Entry struct {
	Key  string
	Item Item
}

// Listing is entries in the order in which they came.
type Listing []Entry

// Change is what a feed gave.
type Change struct {
	Key     string
	Version uint64
	Item    Item
}

// Batch is one call of the feed's function.
type Batch struct {
	Node    string
	Changes []Change
}

// Watcher names the one watcher that a node keeps for a key.
type Watcher struct{ Node, Key string }

// Sight is what a watcher was given, or why it ended while its node was open.
type Sight struct {
	Watcher
	Item  Item
	Error string `json:",omitempty"`
}

// Entries returns the answer's Listing. One that is empty arrives as nil.
func (a Answer) Entries() Listing {
	if a.Listing == nil {
		return nil
	}
	return *a.Listing
}
