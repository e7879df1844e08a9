package bridge_test

import (
	"net/http"
	"runtime"
	"testing"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAFailingAuthorizeDoesNotFailTheVerticle(t *testing.T) {
	for _, fault := range []func(){func() { panic("boom") }, runtime.Goexit} {
		s := mount(t, false, []deploy.Option{deploy.Supervise(actor.Stop())}, bridge.Authorize(func(*http.Request, bridge.Action, string) error {
			fault()
			return nil
		}))
		c := s.client()
		for range 2 {
			c.send(anOrder)
			c.expect(refusal("auth_error"))
		}
		testutil.Equal(t, s.Panics.Len(), 2)
		testutil.OK(t, s.ctx.Err())
	}
}
