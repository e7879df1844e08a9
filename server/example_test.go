package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/server"
)

func Example() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()

	addrs := make(chan net.Addr, 2)
	start := func(ctx *vertigo.Context) error {
		visits := 0 // no lock: requests are tasks of this instance
		mux := http.NewServeMux()
		mux.HandleFunc("GET /hello/{name}", func(w http.ResponseWriter, r *http.Request) {
			visits++
			fmt.Fprintf(w, "hello %s, visitor %d\n", r.PathValue("name"), visits)
		})
		s, err := server.ListenHTTP(ctx, "127.0.0.1:0", mux,
			server.ShareAs("site"), // a fixed port is shared without this
			server.Middleware(func(next http.Handler) http.Handler {
				return http.TimeoutHandler(next, 5*time.Second, "too slow")
			}))
		if err != nil {
			return err
		}
		addrs <- s.Addr()
		return nil
	}
	if _, err := deploy.Func(rt.Context(), start, deploy.Instances(2)); err != nil {
		log.Fatal(err)
	}

	// Each new connection goes to the next instance.
	url := fmt.Sprintf("http://%v/hello/", <-addrs)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for _, name := range []string{"Ada", "Grace", "Edsger"} {
		response, err := client.Get(url + name)
		if err != nil {
			log.Fatal(err)
		}
		text, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		fmt.Print(string(text))
	}
	// Output:
	// hello Ada, visitor 1
	// hello Grace, visitor 1
	// hello Edsger, visitor 2
}

func ExampleListenTCP() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()

	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		s, err := server.ListenTCP(ctx, "127.0.0.1:0", func(conn net.Conn) {
			for lines := bufio.NewScanner(conn); lines.Scan(); { // suspends only this task
				fmt.Fprintln(conn, strings.ToUpper(lines.Text()))
			}
		})
		if err != nil {
			return err
		}

		conn, err := server.Dial(ctx, s.Addr().String())
		if err != nil {
			return err
		}
		fmt.Fprintln(conn, "hello")
		answer, err := bufio.NewReader(conn).ReadString('\n')
		fmt.Print(answer)
		_ = conn.Close()
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: HELLO
}
