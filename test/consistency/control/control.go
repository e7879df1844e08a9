// Package control is what the consistency test and its processes say to each other, as lines of JSON.
package control

import (
	"slices"
	"time"

	"github.com/vertigo/vertigo/test/consistency/chores"
	"github.com/vertigo/vertigo/test/consistency/errands"
)

// CounterKind is the name of the kind whose entities are a Counter.
const CounterKind = "counter"

// The files, in a trial's directory, to which the nodes append.
const (
	DiaryFile      = "diary.jsonl"
	FeedFile       = "feed.jsonl"       // of Batch
	SightsFile     = "sights.jsonl"     // of Sight
	BlocksFile     = "blocks.jsonl"     // of Handling, by blockers
	GreetingsFile  = "greetings.jsonl"  // of Handling, by bystanders
	TurnsFile      = "turns.jsonl"      // of Handling, by turns that block
	FootprintsFile = "footprints.jsonl" // of Footprint
)

// Action is what a call does.
type Action string

// Calls of entities.
const (
	Add       Action = "add"        // one to a counter, and gives its new Value
	Read      Action = "read"       // a counter's Value, and the Node that has it
	Get       Action = "get"        // a counter's Value, by Kind.Get
	Transfer  Action = "transfer"   // sends N from the wallet Key to the wallet To
	Note      Action = "note"       // is a send to a wallet, from outside any turn
	Remind    Action = "remind"     // sets a reminder of a wallet's, for N milliseconds from now
	Statement Action = "statement"  // gives a Wallet
	ListStuck Action = "list-stuck" // gives as Value how many of the wallets' deliveries are stuck
	Order     Action = "order"      // places an Order of chores
	ReadBooks Action = "read-books" // gives the Books of the chores
)

// Calls of shared data. A map's values are the IDs of the calls that wrote them, and zero means none.
const (
	MapGet         Action = "map-get"
	MapPut         Action = "map-put"
	MapPutIfAbsent Action = "map-put-if-absent" // gives the Value that was there
	MapUpdate      Action = "map-update"        // likewise
	MapDelete      Action = "map-delete"
	CounterAdd     Action = "counter-add" // one, and gives the new Value
	CounterGet     Action = "counter-get"
	CounterSwap    Action = "counter-swap" // from N to N+1, and gives 1 if it did
	Lock           Action = "lock"         // holds the lock for a moment, and gives its token as Value
)

// Calls of workflows. Key is the run's.
const (
	StartRun  Action = "start-run"
	SignalRun Action = "signal-run"
	CancelRun Action = "cancel-run"
	RetryRun  Action = "retry-run"
	AwaitRun  Action = "await-run" // gives its Ending
	ReadRun   Action = "read-run"  // gives its Report
	ListRuns  Action = "list-runs" // gives the Lists
)

// CPU gives as Value the nanoseconds of processor time that a process has used. A server answers any call so.
const CPU Action = "cpu"

// IsRead reports whether the action only reads a counter, an item or a map.
func (a Action) IsRead() bool {
	return slices.Contains([]Action{Read, Get, CounterGet, MapGet, GetItem, WatchItem, ListItems, BlockingRead}, a)
}

// Call is a line of a process's input.
type Call struct {
	ID      int64 // above zero, and the same for each try
	Action  Action
	Key     string
	To      string        `json:",omitempty"`
	N       int64         `json:",omitempty"`
	Once    bool          `json:",omitempty"` // it counts once, as by an entity.ID, and is tried until it is done
	Mark    string        `json:",omitempty"` // text for an Add to store, by which its commit can be told on the wire
	Order   chores.Order  `json:",omitzero"`
	Timeout time.Duration `json:",omitempty"`
}

// Outcome is how a call ended.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	Failed  Outcome = "failed"  // the error says that it has had no effect, and never will
	Unknown Outcome = "unknown" // it may take effect at any time, or never
)

// Answer is a line of a process's output. The first has no ID, and says that the process is ready.
type Answer struct {
	ID      int64
	Outcome Outcome
	Error   string        `json:",omitempty"`
	Value   int64         `json:",omitempty"`
	Node    string        `json:",omitempty"`
	Wallet  *Wallet       `json:",omitempty"`
	Books   *chores.Books `json:",omitempty"`
	// Shared says that a lock was granted again while this call held it, and that this node had not lost its lease.
	Shared bool `json:",omitempty"`

	Item    *Item    `json:",omitempty"`
	Listing *Listing `json:",omitempty"`
	// Disagrees says that a List failed for an entry that disagrees with its state.
	Disagrees bool `json:",omitempty"`

	Ending *errands.Ending `json:",omitempty"`
	Report *errands.Report `json:",omitempty"`
	Lists  *Lists          `json:",omitempty"`
	// GaveUp says that a call of a workflow failed before its timeout, on a node that was not closing.
	GaveUp bool `json:",omitempty"`
}

// Lists has each run's entries in the lists of all states, by its key.
type Lists map[string][]errands.Standing

// Listed returns nil if the answer has no Lists.
func (a Answer) Listed() Lists {
	if a.Lists == nil {
		return nil
	}
	return *a.Lists
}

// Counter is the state of a counter entity.
type Counter struct {
	Value int64
	Mark  string
}

// Wallet is the state of a wallet entity. It begins with nothing, and may be overdrawn.
type Wallet struct {
	Balance        int64
	Sent, Received map[string]int64 // transfers, by the other wallet
	OutOfOrder     int64            // transfers that were not their sender's next
	Notes          Tally
	Reminders      Tally // that have come due
	Early          int64 // reminders that came before their time
}

// Tally stands for a set of calls in constant space. Its sum tells one lost and another repeated from neither.
type Tally struct{ Count, Sum int64 }

// Add counts the call with that ID.
func (t *Tally) Add(id int64) { t.Count, t.Sum = t.Count+1, t.Sum+id }
