package control

// Calls of code that blocks its goroutine, for about N milliseconds, without telling the runtime.
const (
	Block        Action = "block"         // is a request to any node's blocker, which gives the call's ID as Value, and its Node
	Greet        Action = "greet"         // likewise, to a bystander, which does not block
	BlockingAdd  Action = "blocking-add"  // is Add, for a counter on a multi-threaded host
	BlockingRead Action = "blocking-read" // gives that counter's Value
)

// Handling says that a handler or a turn has begun for a call.
type Handling struct {
	ID   int64
	Node string
	// Overlaps says that the last handler of its instance, or the last turn of its key on this node, has not returned.
	Overlaps bool `json:",omitempty"`
	// Added is how many more loops than it began with the node needs, for this handler and those that are blocked.
	Added int64 `json:",omitempty"`
}
