package admin

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/httpjson"
)

// maxBody leaves room for the largest state to be indented, or to be the JSON of a message.
const maxBody = 4 << 20

var errRunAsEntity = refuse(http.StatusConflict, "this kind holds a workflow's runs; change them with the routes under workflows/")

func (c *call) replaceState() error {
	if isWorkflow(c.kind) {
		return errRunAsEntity
	}
	version, err := c.expectedVersion()
	if err != nil {
		return err
	}
	c.note("version", version)
	state, err := c.readState()
	if err != nil {
		return err
	}
	err = repair.Replace(c.ctx, c.kind, c.key, state, version)
	if err != nil {
		return err
	}
	err = c.store.CatchUp(c.ctx)
	if err == nil && c.showEntity() == nil {
		return nil
	}
	return c.replyDone(nil) // the write stands, though it cannot be read back
}

func (c *call) expectedVersion() (uint64, error) {
	tag := c.r.Header.Get("If-Match")
	if tag == "" || tag == "*" {
		return 0, refuse(http.StatusPreconditionRequired, "If-Match must have the entity's ETag")
	}
	// A proxy that compresses makes a tag weak, and it still names the version.
	version, err := strconv.ParseUint(strings.Trim(strings.TrimPrefix(tag, "W/"), `"`), 10, 64)
	if err != nil {
		return 0, refuse(http.StatusPreconditionFailed, "If-Match has %.100q, which is not the ETag of an entity", tag)
	}
	return version, nil
}

// readState returns the body without its white space.
func (c *call) readState() ([]byte, error) {
	body, err := httpjson.ReadBody(c.w, c.r, maxBody, nil) // of any type, since curl declares a form's by default
	if err != nil {
		return nil, err
	}
	var state bytes.Buffer
	err = json.Compact(&state, body)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the body is not JSON: %v", err)
	}
	return state.Bytes(), nil
}

func (c *call) purgeEntity() error {
	if isWorkflow(c.kind) {
		return errRunAsEntity
	}
	if c.r.Header.Get("If-Match") != "" { // to ignore it would remove what the client meant to keep
		return refuse(http.StatusBadRequest, "a purge cannot be conditional, so leave out If-Match")
	}
	kind := entity.NewKind[json.RawMessage](c.kind)
	if c.isVolatile {
		kind = entity.NewVolatileKind[json.RawMessage](c.kind)
	}
	return c.replyDone(kind.Purge(c.ctx, c.key))
}
