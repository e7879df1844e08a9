package peers

import (
	"errors"

	"github.com/vertigo/vertigo/internal/packet"
)

// Package cluster exports these. They are here so that a caller can tell them without depending on NATS.
var (
	ErrDisconnected = errors.New("the connection to NATS is lost")
	ErrUnreachable  = errors.New("the other node cannot be reached")
)

func init() { packet.KeepIdentity(ErrUnreachable) } // and not ErrDisconnected, which would speak of the wrong node
