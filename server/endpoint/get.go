package endpoint

import (
	std "context"
	"net/http"

	"github.com/vertigo/vertigo/actor/entity"
)

// Get returns a handler for GET that answers with the state of the path's entity, as [entity.Kind.Get] gives it, or
// with 404 if that has none.
func Get[S any](ctx std.Context, k entity.Kind[S]) http.Handler {
	return newHandler(ctx, func(x *exchange) error {
		err := x.allow(http.MethodGet, http.MethodHead)
		if err != nil {
			return err
		}
		state, found, err := k.Get(x.ctx, x.key())
		if err != nil {
			return err
		}
		if !found {
			return refuse(http.StatusNotFound, "there is no such %s", k.Name())
		}
		return writeReply(x, http.StatusOK, &state)
	})
}
