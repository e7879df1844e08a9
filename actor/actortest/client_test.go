package actortest_test

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

const siteURL = "http://localhost:8080"

func site(opts ...server.Option) startFunc {
	return func(ctx *vertigo.Context) error {
		hits := 0
		mux := http.NewServeMux()
		mux.HandleFunc("/hit", func(w http.ResponseWriter, _ *http.Request) {
			hits++
			fmt.Fprint(w, "hit ", hits, " in a task: ", vertigo.Current() == ctx)
		})
		mux.HandleFunc("/slow", func(w http.ResponseWriter, r *http.Request) {
			if vertigo.Sleep(r.Context(), time.Hour) == nil {
				fmt.Fprint(w, "at last")
			}
		})
		mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // the client sees what is missing
			_, _ = w.Write(body)
			_ = http.NewResponseController(w).Flush()
		})
		mux.HandleFunc("/upgrade", func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer func() { _ = conn.Close() }()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.CopyN(conn, conn, 4)
		})
		mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) { _ = server.Events(w, r, visits) })
		_, err := server.ListenHTTP(ctx, ":8080", mux, opts...)
		return err
	}
}

// post returns the answer's body, or the text of the error.
func post(client *http.Client, url string, body io.Reader) string {
	resp, err := client.Post(url, "text/plain", body)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return string(answer)
}

func TestHandlersAreTasksInVirtualTime(t *testing.T) {
	actortest.Explore(t, 5, func(t *testing.T, k *actortest.Kit) {
		d, client := k.Deploy(site()), k.Client()
		testutil.Takes(t, 0, func() { testutil.Equal(t, post(client, siteURL+"/hit", nil), "hit 1 in a task: true") })
		testutil.Takes(t, time.Hour, func() { testutil.Equal(t, post(client, siteURL+"/slow", nil), "at last") })
		large := strings.Repeat("0123456789", 100_000)
		testutil.Equal(t, post(client, siteURL+"/echo", strings.NewReader(large)) == large, true)
		testutil.Has(t, post(client, siteURL+"/echo", iotest.ErrReader(io.ErrNoProgress)), io.ErrNoProgress.Error())
		client.Timeout = time.Second
		testutil.Takes(t, time.Second, func() { testutil.Has(t, post(client, siteURL+"/slow", nil), "deadline exceeded") })
		testutil.Takes(t, 0, func() { testutil.OK(t, d.Undeploy(k.Context())) }) // so that handler was cancelled
		testutil.Has(t, post(client, siteURL+"/hit", nil), "connection refused")
	})
}

func TestServersAreReachedByTheirAddrAndDialIsRefused(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		listen := func(addr string) (*server.Server, error) {
			answer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, addr) })
			return server.ListenHTTP(k.Context(), addr, answer)
		}
		for _, addr := range []string{":0", "127.0.0.1:0", "[::1]:0", "localhost:80", ":8080"} {
			s := testutil.Must(listen(addr))
			testutil.Equal(t, post(k.Client(), "http://"+s.Addr().String(), nil), addr)
		}
		testutil.Is(t, testutil.Err(listen("127.0.0.1:8080")), syscall.EADDRINUSE)
		testutil.Says(t, testutil.Err(listen(":65536")), "65535")
		testutil.Says(t, testutil.Err(server.Dial(k.Context(), "localhost:8080")), "test kit")
	})
}

func TestTheClientSuspendsOnlyItsTask(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.FailOnBlocking()
		k.Deploy(startFunc(func(ctx *vertigo.Context) error {
			testutil.OK(t, site()(ctx))
			_, err := greet.Handle(ctx, func(context.Context, string) (string, error) {
				return post(k.Client(), siteURL+"/echo", strings.NewReader("itself")), nil
			})
			return err
		}))
		testutil.Equal(t, testutil.Must(greet.Request(k.Context(), "")), "itself")
	})
}

func TestTLSAndUpgrades(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	testutil.OK(t, err)
	signed := testutil.Must(x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private))
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: private}}}
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(site(server.TLS(config)))
		testutil.Equal(t, post(k.Client(), "https://localhost:8080/echo", strings.NewReader("secret")), "secret")

		req := testutil.Must(http.NewRequest(http.MethodGet, "https://localhost:8080/upgrade", nil))
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		resp, err := k.Client().Do(req)
		testutil.OK(t, err)
		defer func() { _ = resp.Body.Close() }()
		testutil.Must(io.WriteString(resp.Body.(io.Writer), "ping"))
		testutil.Equal(t, string(testutil.Must(io.ReadAll(resp.Body))), "ping")
	})
}

func TestEventsStreamUntilARebootBreaksTheConnection(t *testing.T) {
	actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
		client := k.Client()
		k.Deploy(site())
		resp, err := client.Get(siteURL + "/events")
		testutil.OK(t, err)
		defer func() { _ = resp.Body.Close() }()
		lines := bufio.NewReader(resp.Body)
		testutil.Equal(t, string(testutil.Must(lines.Peek(3))), ":\n\n") // a stream opens with a comment
		testutil.Must(lines.Discard(3))
		for _, name := range []string{"Ada", "Grace"} {
			testutil.OK(t, visits.Publish(k.Context(), name))
			testutil.Equal(t, testutil.Must(lines.ReadString('\n')), fmt.Sprintf("data: %q\n", name))
			testutil.Must(lines.ReadString('\n'))
		}
		testutil.Takes(t, 15*time.Second, func() { testutil.Equal(t, testutil.Must(lines.ReadString('\n')), ":\n") })

		k.Reboot()
		testutil.Is(t, testutil.Err(io.ReadAll(lines)), syscall.ECONNRESET)
		testutil.Has(t, post(client, siteURL+"/hit", nil), "connection refused")
		k.Deploy(site())
		testutil.Has(t, post(client, siteURL+"/hit", nil), "hit 1")
		testutil.Must(client.Get(siteURL + "/events")) //nolint:bodyclose // one that is left open fails no test
	})
}

func deploySites(k *actortest.Kit) *deploy.Deployment {
	return testutil.Must(deploy.Func(k.Context(), site(), deploy.Instances(2), deploy.Supervise(actor.Restart(3, time.Minute))))
}

func TestInstancesShareAPortAndARequestWaitsForARestart(t *testing.T) {
	actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
		d := deploySites(k)
		for _, want := range []string{"hit 1", "hit 1", "hit 2", "hit 2"} {
			testutil.Has(t, post(k.Client(), siteURL+"/hit", nil), want)
		}
		k.Crash(d)
		testutil.Has(t, post(k.Client(), siteURL+"/hit", nil), "hit 1")
	})
}

func TestASeedReplaysRequestsThroughARestartAndAReboot(t *testing.T) {
	explore := func() (orders []string) {
		actortest.Explore(t, 30, func(t *testing.T, k *actortest.Kit) {
			var notes testutil.List[string]
			ask := func() {
				for i, path := range []string{"/hit", "/echo", "/hit", "/echo", "/hit"} {
					testutil.OK(t, k.Context().Post(func() {
						notes.Add(fmt.Sprint(i, post(k.Client(), siteURL+path, strings.NewReader("body"))))
					}))
				}
			}
			d := deploySites(k)
			ask()
			k.Crash(d)
			ask()
			k.Advance(time.Minute)
			testutil.Equal(t, notes.Len(), 10)
			ask()
			k.Reboot()
			orders = append(orders, strings.Join(notes.All(), "\n"))
		})
		return orders
	}
	orders := explore()
	for i, again := range explore() {
		testutil.Equal(t, again, orders[i])
	}
	slices.Sort(orders)
	testutil.Equal(t, len(slices.Compact(orders)) > 10, true)
}

func TestTheClientRefusesWhatARealOneDoes(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(site())
		testutil.Has(t, post(k.Client(), "http:///hit", nil), "no host")
		for want, header := range map[string]http.Header{
			"the name of a header": {"two words": {"x"}},
			"control character":    {"Note": {"two\nlines"}},
		} {
			req := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, siteURL+"/hit", nil))
			req.Header = header
			resp, err := k.Client().Do(req)
			if err == nil {
				testutil.OK(t, resp.Body.Close())
			}
			testutil.Says(t, err, want)
		}
		testutil.Has(t, post(k.Client(), siteURL+"/hit", nil), "hit 1 ")
	})
}
