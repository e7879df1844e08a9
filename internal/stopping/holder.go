package stopping

// HolderKey is the key under which the context of a request to one of our servers has a Holder.
type HolderKey struct{}

// Holder is a connection whose hijacker can end it more gently than its server's grace would.
type Holder interface {
	// Hold has the server call drain, which must not wait, where it would close the connection, until release.
	// A stop that runs out of time closes it all the same. A connection that is hijacked while held is a plain one,
	// which blocks: it is for goroutines, and has no buffer of ours.
	Hold(drain func()) (release func())
}
