package server_test

import (
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"
	"weak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func TestARestartDoesNotInheritAServerThatWasClosed(t *testing.T) {
	type life struct {
		ctx    *vertigo.Context
		server *server.Server
	}
	for _, stillDraining := range []bool{false, true} {
		r, lives := newRuntime(t, 1), make(chan life, 1)
		r.Deploy(func(ctx *vertigo.Context) error {
			s, err := server.ListenHTTP(ctx, anyPort, http.NotFoundHandler(), server.Grace(time.Minute))
			lives <- life{ctx, s}
			return err
		}, deploy.Supervise(actor.Restart(1, time.Minute)))
		first := <-lives
		if stillDraining {
			testutil.Has(t, fetch(newClient(t, &http.Transport{}), "http://"+first.server.Addr().String(), nil), "404")
		}
		testutil.OK(t, first.server.Close())
		testutil.OK(t, first.ctx.Post(func() { panic("boom") }))
		testutil.Has(t, get("http://"+(<-lives).server.Addr().String()), "404")
	}
}

func TestAClosedServerIsCollectedWhileItsOwnerLives(t *testing.T) {
	r := newRuntime(t, 1)
	state := func() weak.Pointer[[64]byte] {
		own := new([64]byte)
		testutil.OK(t, testutil.Must(server.ListenTCP(r.Ctx, anyPort, func(c net.Conn) { fmt.Fprint(c, own[0]) })).Close())
		testutil.OK(t, testutil.Must(server.ListenHTTP(r.Ctx, anyPort, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, own[0])
		}))).Close())
		return weak.Make(own)
	}()
	collectGarbage(t, "the handlers' state", state)
}

func TestAPanicGivesA500WhenItEndsTheInstance(t *testing.T) {
	r := newRuntime(t, 1)
	for _, policy := range []actor.Policy{actor.Stop(), actor.Escalate(), actor.Restart(1, time.Minute)} {
		for range 3 {
			var url string
			d := r.Deploy(func(ctx *vertigo.Context) error {
				if url != "" {
					return nil // the next life does not listen
				}
				s, err := server.ListenHTTP(ctx, anyPort, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("boom") }),
					server.Middleware(func(next http.Handler) http.Handler {
						return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
							next.ServeHTTP(w, req)
							<-ctx.Done() // the response goes out only after the instance has ended
						})
					}))
				url = "http://" + s.Addr().String()
				return err
			}, deploy.Supervise(policy))
			testutil.Equal(t, get(url), "500 Internal Server Error")
			_ = d.Undeploy(r.Ctx) // it may have ended already
		}
	}
}

func TestAHandlerOrItsMiddlewareMayUndeployItsOwnInstance(t *testing.T) {
	r, own := newRuntime(t, 1), make(chan *deploy.Deployment, 1)
	leave := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, (<-own).Undeploy(testutil.Within(t, req.Context(), 5*time.Second)))
	})
	for _, s := range []site{
		serveHTTP(r, leave),
		serveHTTP(r, http.NotFound, server.Middleware(func(http.Handler) http.Handler { return leave })),
	} {
		own <- s.Deployment
		testutil.Equal(t, get(s.url("/")), "200 <nil>")
		<-s.Done()
	}
}
