package endpoint

import (
	std "context"
	"errors"
	"net/http"
	"strings"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/packet"
)

// Address returns a handler that makes a request of the address with the body, and answers with the reply.
//
// It takes POST, PUT, PATCH and DELETE. It takes GET only on a route that declares the call to be a read, by a pattern
// that begins with "GET", and only if Q has no fields. The bus remembers no request, so it ignores an Idempotency-Key.
func Address[Q, R any](ctx std.Context, a eventbus.Address[Q, R]) http.Handler {
	return newHandler(ctx, func(x *exchange) error {
		body, err := readCall[Q](x)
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
// It takes POST, PUT, PATCH and DELETE. It takes GET as [Address] does, but only for a method that the key's host serves
// with View. A host on a node of release 3dac072 does not check that.
func Method[S, Q, R any](ctx std.Context, m entity.Method[S, Q, R]) http.Handler {
	return newHandler(ctx, func(x *exchange) error {
		body, err := readCall[Q](x)
		if err != nil {
			return err
		}
		opts, err := x.entityOptions()
		if err != nil {
			return err
		}
		reply, err := m.Request(x.ctx, x.key(), body, opts...)
		if errors.Is(err, packet.ErrNotView) && x.isRead() {
			return x.allowOnlyWrites()
		}
		if err != nil {
			return err
		}
		return writeReply(x, http.StatusOK, &reply)
	})
}

// readCall refuses a GET unless it is safe, since links, caches and crawlers make those unasked.
func readCall[Q any](x *exchange) (body Q, err error) {
	if !x.isRead() || !hasNoFields[Q]() || !x.isDeclaredRead() {
		err = x.allowOnlyWrites()
	}
	if err != nil {
		return body, err
	}
	return readBody[Q](x)
}

func (x *exchange) allowOnlyWrites() error {
	return x.allow(http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete)
}

func (x *exchange) isDeclaredRead() bool { return strings.HasPrefix(x.r.Pattern, http.MethodGet+" ") }

// entityOptions marks a GET as one that only a view may answer, and gives any other request its ID.
func (x *exchange) entityOptions() ([]eventbus.SendOption, error) {
	if x.isRead() {
		return []eventbus.SendOption{eventbus.Header(packet.ViewOnlyHeader, "1")}, nil
	}
	return x.idempotency()
}
