package peers

import "errors"

// Package cluster exports these. They are here so that a caller can tell them without depending on NATS.
var (
	ErrDisconnected = errors.New("the connection to NATS is lost")
	ErrUnreachable  = errors.New("the other node cannot be reached")
)
