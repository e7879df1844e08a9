package storage

import "sync"

var claimed sync.Map

// Claim reports whether a backend was free, and makes it the caller's until Release. A runtime claims its own, and
// a copy both of its.
func Claim(backend Backend) bool {
	_, taken := claimed.LoadOrStore(backend, true)
	return !taken
}

// Release undoes a Claim that succeeded.
func Release(backend Backend) { claimed.Delete(backend) }
