package endpoint

import (
	std "context"
	"errors"
	"net/http"

	"github.com/vertigo/vertigo/actor/workflow"
)

// Signal returns a handler for POST that sends the body to the path's run, and answers 202 once it is stored, or 404 if
// the run is missing or has ended. The header Idempotency-Key is the signal's entity.ID.
func Signal[T any](ctx std.Context, s workflow.Signal[T]) http.Handler {
	return newHandler(ctx, func(x *exchange) error {
		err := x.allow(http.MethodPost)
		if err != nil {
			return err
		}
		value, err := readBody[T](x)
		if err != nil {
			return err
		}
		opts, err := x.idempotency()
		if err != nil {
			return err
		}
		err = s.Send(x.ctx, x.key(), value, opts...)
		if errors.Is(err, workflow.ErrNotFound) {
			return refuse(http.StatusNotFound, "the run does not exist, or has already ended")
		}
		if err != nil {
			return err
		}
		return writeReply(x, http.StatusAccepted, &struct{}{})
	})
}
