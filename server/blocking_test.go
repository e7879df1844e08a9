package server_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAFlushReachesTheClientWhileItsHandlerBlocks(t *testing.T) {
	r := newRuntime(t, 1)
	seen := make(chan struct{})
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, "first\n") // the client checks that it came
		w.(http.Flusher).Flush()
		select {
		case <-seen:
		case <-req.Context().Done():
		}
	})
	client := clientFor(t, false)
	for range 20 { // most requests find the loop idle, and borrow it
		response, err := client.Get(s.url("/"))
		testutil.OK(t, err)
		testutil.Equal(t, testutil.Must(bufio.NewReader(response.Body).ReadString('\n')), "first\n")
		seen <- struct{}{}
		testutil.OK(t, response.Body.Close())
	}
}

func TestAHandlerMayBlockWhileAnotherGoroutineUsesItsRequest(t *testing.T) {
	r := newRuntime(t, 1)
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		copied := make(chan error)
		go func() { copied <- testutil.Err(io.Copy(w, req.Body)) }()
		testutil.OK(t, <-copied)
	})
	client := clientFor(t, false)
	for range 20 {
		response, err := client.Post(s.url("/"), "text/plain", strings.NewReader("echo"))
		testutil.OK(t, err)
		testutil.Equal(t, string(testutil.Must(io.ReadAll(response.Body))), "echo")
		testutil.OK(t, response.Body.Close())
	}
}
