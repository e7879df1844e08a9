package packet

import "reflect"

// Codec is how a cluster's bodies and errors travel.
type Codec interface {
	// Encode converts a body, on any goroutine.
	Encode(body any) (Encoded, error)
	// Decode converts it back, to a type that may be an interface. Only LocalBus.Receive may call it.
	Decode(Encoded, reflect.Type) (any, error)
	// CheckType logs, once for each type, the fields for which its values would be refused between nodes.
	CheckType(reflect.Type)
	// Sentinels returns the errors that keep their identity, by their texts. The map never changes.
	Sentinels() map[string]error
}

// Sentinels are the project's own errors, besides the bus's, that keep their identity between nodes, by their texts.
// Only package initialisation writes it.
var Sentinels = map[string]error{}

// KeepIdentity adds to Sentinels.
func KeepIdentity(errs ...error) {
	for _, err := range errs {
		Sentinels[err.Error()] = err
	}
}
