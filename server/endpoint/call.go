package endpoint

import (
	std "context"
	"net/http"
	"strings"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/views"
)

// Address returns a handler that makes a request of the address with the body, and answers with the reply.
//
// It takes POST, PUT, PATCH and DELETE. It takes GET only on a route that declares the call to be a read, by a pattern
// that begins with "GET", and only if Q has no fields. The bus remembers no request, so it ignores an Idempotency-Key.
func Address[Q, R any](ctx std.Context, a eventbus.Address[Q, R]) http.Handler {
	return newHandler(ctx, func(x *exchange) error {
		body, err := readCall[Q](x, x.isDeclaredRead)
		if err != nil {
			return err
		}
		reply, err := a.Request(x.ctx, body)
		if err != nil {
			return err
		}
		return writeReply(x, http.StatusOK, &reply)
	})
}

// Method returns a handler that makes a request of the path's entity with the body, and answers with the reply. The
// header Idempotency-Key is the request's [entity.ID].
//
// It takes POST, PUT, PATCH and DELETE. It takes GET as [Address] does, but not for a method that this runtime hosts
// with Handle and not with View.
func Method[S, Q, R any](ctx std.Context, m entity.Method[S, Q, R]) http.Handler {
	return newHandler(ctx, func(x *exchange) error {
		body, err := readCall[Q](x, func() bool { return x.isDeclaredRead() && !views.MayWrite(x.owner.Runtime(), m) })
		if err != nil {
			return err
		}
		opts, err := x.idempotency()
		if err != nil {
			return err
		}
		reply, err := m.Request(x.ctx, x.key(), body, opts...)
		if err != nil {
			return err
		}
		return writeReply(x, http.StatusOK, &reply)
	})
}

// readCall refuses a GET unless it is safe, since links, caches and crawlers make those unasked.
func readCall[Q any](x *exchange, isSafe func() bool) (body Q, err error) {
	if !x.isRead() || !hasNoFields[Q]() || !isSafe() {
		err = x.allow(http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete)
	}
	if err != nil {
		return body, err
	}
	return readBody[Q](x)
}

func (x *exchange) isDeclaredRead() bool { return strings.HasPrefix(x.r.Pattern, http.MethodGet+" ") }

func (x *exchange) idempotency() ([]eventbus.SendOption, error) {
	ids := x.r.Header.Values("Idempotency-Key")
	switch {
	case len(ids) == 0 || x.isRead(): // an ID would have a read store its reply
		return nil, nil
	case len(ids) > 1:
		return nil, refuse(http.StatusBadRequest, "there is more than one Idempotency-Key")
	}
	return []eventbus.SendOption{entity.ID(ids[0])}, nil
}
