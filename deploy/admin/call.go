package admin

import (
	std "context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

const (
	// requestLimit bounds a request, but for a backup.
	requestLimit = 45 * time.Second
	// hostLimit bounds a read's wait for what only a host knows, since the rest of the answer is worth having without it.
	hostLimit = 5 * time.Second
)

// call is one request. It belongs to that request's goroutine.
type call struct {
	*handler
	w http.ResponseWriter
	r *http.Request

	route     route
	allowed   string            // the methods of the path, if the request's is not among them
	values    map[string]string // of the route's wildcards
	query     url.Values
	kind, key string // as in an Action

	ctx         std.Context
	store       *storeclient.Client // nil until it is opened
	isVolatile  bool                // the route's kind is
	notes       []slog.Attr
	isStreaming bool // the status has been sent, and the body is not yet whole
}

func (c *call) serve() error {
	ctx, cancel := std.WithTimeout(c.rt.Root().Detached(c.r.Context()), requestLimit)
	defer cancel()
	c.ctx = ctx
	if c.kind != "" {
		err := c.openKind()
		if err != nil {
			return err
		}
	}
	return c.route.serve(c)
}

// openStore makes reads see all that any node has committed so far.
func (c *call) openStore() (err error) {
	c.store, err = storeclient.Of(c.ctx, c.rt)
	if err != nil {
		return err
	}
	return c.store.CatchUp(c.ctx)
}

func (c *call) reply(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	httpjson.Write(c.w, http.StatusOK, data)
	return nil
}

// replyDone answers a write that has nothing to tell, unless it has failed.
func (c *call) replyDone(err error) error {
	if err != nil {
		return err
	}
	return c.reply(struct{}{})
}
