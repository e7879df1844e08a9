package eventbus

import (
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
)

// A body's codec, or its MarshalJSON, is user code. The cluster makes an error of its panic, but cannot stop
// runtime.Goexit.

var errEncoderExited = fmt.Errorf("%w: encoding the body: runtime.Goexit was called", ErrType)

// encode readies the body for other nodes, unless that has been done.
func (m *outgoing) encode() error {
	if m.encoded.Encoding != "" {
		return nil
	}
	var encoded packet.Encoded
	var err error
	if m.place == 0 {
		encoded, err = m.bus.remote.encode(m.body, m.abort)
	} else {
		encoded, err = m.bus.remote.encodeIsolated(m.body)
	}
	if err == nil {
		m.encoded = encoded
	}
	return err
}

// encode is for the caller's own body. If runtime.Goexit ends the caller, exiting must settle the message.
func (s *remoteSide) encode(body any, exiting func(error)) (packet.Encoded, error) {
	returned := false
	defer func() {
		if !returned {
			exiting(errEncoderExited)
		}
	}()
	encoded, err := s.bus.rt.Cluster.Encode(body)
	returned = true
	return encoded, err
}

// encodeIsolated is for the body of a waiting send. The caller is whoever has made room, and must go on.
func (s *remoteSide) encodeIsolated(body any) (encoded packet.Encoded, err error) {
	core.Isolate(func() { encoded, err = s.bus.rt.Cluster.Encode(body) }, func(exited error) {
		if exited != nil {
			err = errEncoderExited
		}
	})
	return encoded, err
}
