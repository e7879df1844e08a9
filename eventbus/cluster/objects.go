package cluster

import (
	"bytes"
	"encoding/json"
)

// maxReusedObject bounds the buffer that an objectDecoder keeps.
const maxReusedObject = 4 << 10

// objectDecoder is json.Unmarshal for one goroutine. For a small object, much of what that costs is allocating its
// state, which a json.Decoder keeps.
type objectDecoder struct {
	input   bytes.Reader
	decoder *json.Decoder // nil during a call, so that one which fails or panics leaves nothing behind
}

func (d *objectDecoder) unmarshal(data []byte, into any) error {
	if len(data) == 0 || len(data) > maxReusedObject || data[0] != '{' || data[len(data)-1] != '}' {
		return json.Unmarshal(data, into)
	}
	decoder := d.decoder
	if d.decoder = nil; decoder == nil {
		decoder = json.NewDecoder(&d.input)
	}
	d.input.Reset(data)
	before := decoder.InputOffset()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if decoder.InputOffset()-before != int64(len(data)) {
		return json.Unmarshal(data, into) // which names what follows the object
	}
	d.decoder = decoder
	return nil
}
