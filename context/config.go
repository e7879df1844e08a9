package context

import (
	"encoding/json"
	"fmt"

	"github.com/vertigo/vertigo/internal/config"
)

// Config decodes the deployment's configuration into a pointer, as encoding/json does. Each call makes
// a new copy. What the configuration does not mention is left alone, so set defaults first.
//
// If the configuration is the launcher's file, an error gives the file and line, and the keys that no call has read
// by the end of Start are logged as warnings.
func (c *Context) Config(into any) error {
	if err := c.decodeConfig(into); err != nil {
		return fmt.Errorf("vertigo: decoding the configuration: %w", err)
	}
	return nil
}

func (c *Context) decodeConfig(into any) error {
	rt, text := c.inner().Runtime(), c.inner().Group().Config
	if text == nil {
		return json.Unmarshal([]byte("null"), into)
	}
	file := config.Origin(rt.Extensions, text)
	if file == nil {
		return json.Unmarshal(text, into)
	}
	if file.Late() { // as another task, because this one may go on to read more
		defer c.inner().Post(func() { file.WarnOfUnread(rt.Logger) })
	}
	return file.Decode(into)
}
