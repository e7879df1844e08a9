package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/entity/repair"
)

// maxBody leaves room for the largest state to be indented, or to be the JSON of a message.
const maxBody = 4 << 20

var errRunAsEntity = refuse(http.StatusConflict, "the kind is that of a workflow, whose runs are changed under workflows/")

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
	if err := repair.Replace(c.ctx, c.kind, c.key, state, version); err != nil {
		return orConflict(err)
	}
	if err := c.store.CatchUp(c.ctx); err == nil && c.showEntity() == nil {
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
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxBody))
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case isTooLarge:
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body has more than %d bytes", maxBody)
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "the body cannot be read: %v", err)
	case !utf8.Valid(body):
		return nil, refuse(http.StatusBadRequest, "the body is not UTF-8")
	}
	var state bytes.Buffer
	if err := json.Compact(&state, body); err != nil {
		return nil, refuse(http.StatusBadRequest, "the body is not JSON: %v", err)
	}
	return state.Bytes(), nil
}

func (c *call) purgeEntity() error {
	if isWorkflow(c.kind) {
		return errRunAsEntity
	}
	if c.r.Header.Get("If-Match") != "" { // to ignore it would remove what the client meant to keep
		return refuse(http.StatusBadRequest, "a purge has no condition, so it takes no If-Match")
	}
	return c.replyDone(orConflict(entity.NewKind[json.RawMessage](c.kind).Purge(c.ctx, c.key)))
}
