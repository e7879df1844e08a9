package server_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

// script is a handler's writer and request, and a record of what its calls returned.
type script struct {
	http.ResponseWriter
	r       *http.Request
	results []string
}

func (s *script) note(results ...any)    { s.results = append(s.results, fmt.Sprintln(results...)) }
func (s *script) set(name, value string) { s.Header().Set(name, value) }
func (s *script) write(text string)      { s.note(io.WriteString(s.ResponseWriter, text)) }
func (s *script) flush()                 { s.note(http.NewResponseController(s.ResponseWriter).Flush()) }

func (s *script) read() {
	body, err := io.ReadAll(s.r.Body)
	s.note(len(body), err, s.r.Trailer)
}

var long = strings.Repeat("long ", 200_000)

func post(body string, header ...string) func(*http.Request) {
	return func(r *http.Request) {
		r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader(body)), int64(len(body))
		if header != nil {
			r.Header.Set(header[0], header[1])
		}
	}
}

func head(r *http.Request) { r.Method = http.MethodHead }

func postWithTrailer(r *http.Request) {
	post("body")(r)
	r.ContentLength, r.Trailer = -1, http.Header{"Sum": {"4"}}
}

var scripts = []struct {
	name    string
	request func(*http.Request)
	handle  func(*script)
}{
	{"nothing", nil, func(*script) {}},
	{"a header alone", nil, func(s *script) { s.set("A", "1") }},
	{"a status twice", nil, func(s *script) { s.WriteHeader(http.StatusTeapot); s.WriteHeader(0); s.write("tea") }},
	{"an error", nil, func(s *script) { s.set("Content-Length", "1"); http.Error(s, "no", http.StatusForbidden) }},
	{"1xx", nil, func(s *script) {
		s.set("Link", "</a>")
		s.WriteHeader(http.StatusEarlyHints)
		s.Header().Del("Link")
		s.WriteHeader(http.StatusProcessing)
		s.write("done")
	}},
	{"HEAD", head, func(s *script) { s.write("<html>") }},
	{"HEAD with a length", head, func(s *script) { s.set("Content-Length", "9") }},
	{"HEAD past the length", head, func(s *script) { s.set("Content-Length", "1"); s.write("ab") }},
	{"204", nil, func(s *script) { s.WriteHeader(http.StatusNoContent); s.write(""); s.write("x") }},
	{"304", nil, func(s *script) { s.set("Content-Type", "a/b"); s.WriteHeader(http.StatusNotModified); s.write("x") }},
	{"the exact length", nil, func(s *script) { s.set("Content-Length", "4"); s.write("ab"); s.write("cd") }},
	{"short of the length", nil, func(s *script) { s.set("Content-Length", "4"); s.write("ab") }},
	{"past the length at once", nil, func(s *script) { s.set("Content-Length", "2"); s.write("abc"); s.write("d") }},
	{"past the length later", nil, func(s *script) { s.set("Content-Length", "2"); s.write("ab"); s.write("c") }},
	{"past the length after a flush", nil, func(s *script) { s.set("Content-Length", "2"); s.write("ab"); s.flush(); s.write("c") }},
	{"past a long length", nil, func(s *script) { s.set("Content-Length", "5000"); s.write(long[:5000]); s.write("c") }},
	{"past a length of zero", nil, func(s *script) { s.set("Content-Length", "0"); s.write("a") }},
	{"a length that comes late", nil, func(s *script) { s.write("ab"); s.set("Content-Length", "1"); s.write("c") }},
	{"a long body", nil, func(s *script) { s.write(long); s.write("end") }},
	{"a kept map", nil, func(s *script) {
		kept := s.Header()
		kept["Changed"], kept["Deleted"], kept["Edited"] = []string{"1"}, []string{"1"}, []string{"1", "2"}
		s.WriteHeader(http.StatusCreated)
		kept.Set("Changed", "late")
		kept.Set("Added", "late")
		kept.Del("Deleted")
		kept["Edited"][0] = "late"
		s.note(s.Header())
	}},
	{"a kept map while streaming", nil, func(s *script) {
		kept := s.Header()
		for i := range 20 {
			kept.Add(fmt.Sprint("N", i%7), "x")
			s.write("x")
			s.flush()
		}
	}},
	{"many fields", nil, func(s *script) {
		for i := range 30 {
			s.Header().Add(fmt.Sprint("N", i%7), fmt.Sprint(i))
		}
		s.Header()["Date"], s.Header()["Content-Type"] = nil, nil
		s.write("x")
	}},
	{"declared trailers", nil, func(s *script) {
		kept := s.Header()
		kept["Trailer"], kept["Gone"] = []string{"sum, Gone, Unset"}, []string{"1"}
		s.write("body")
		kept.Set("Sum", "4")
		kept.Del("Gone")
	}},
	{"undeclared trailers", nil, func(s *script) { s.write("body"); s.flush(); s.set(http.TrailerPrefix+"Sum", "4") }},
	{"a trailer declared late", nil, func(s *script) { s.write("body"); s.set("Trailer", "Sum"); s.set("Sum", "4") }},
	{"sniffing over writes", nil, func(s *script) { s.write("<ht"); s.write("ml>") }},
	{"sniffing up to a flush", nil, func(s *script) { s.write("<ht"); s.flush(); s.write("ml>") }},
	{"a flush first", nil, func(s *script) { s.flush(); s.set("A", "late"); s.write("<html>") }},
	{"a panic after a flush", nil, func(s *script) { s.write("half"); s.flush(); panic("boom") }},
	{"an abort", nil, func(s *script) { s.write("half"); panic(http.ErrAbortHandler) }},
	{"an abort after a flush", nil, func(s *script) { s.write("half"); s.flush(); panic(http.ErrAbortHandler) }},
	{"a body that is read", post(long), func(s *script) { s.read(); s.read() }},
	{"an unread body", post("body"), func(s *script) { s.write("ignored") }},
	{"a closed body", post("body"), func(s *script) { s.note(s.r.Body.Close(), testutil.Err(io.ReadAll(s.r.Body)) != nil) }},
	{"request trailers", postWithTrailer, func(s *script) { s.read() }},
	{"100-continue", post("body", "Expect", "100-continue"), func(s *script) { s.read() }},
	{"100-continue refused", post("body", "Expect", "100-continue"), func(s *script) { s.WriteHeader(http.StatusForbidden) }},
}

// transcript describes all that a client sees of one response.
func transcript(client *http.Client, url string, prepare func(*http.Request)) string {
	var interim []string
	r := testutil.Must(http.NewRequest(http.MethodGet, url, nil))
	r = r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			interim = append(interim, fmt.Sprint(status, h))
			return nil
		},
	}))
	if prepare != nil {
		prepare(r)
	}
	defer client.CloseIdleConnections() // a client would send a request that fails on a used connection again
	response, err := client.Do(r)
	if err != nil {
		return fmt.Sprint(errors.Unwrap(err))
	}
	body, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	dates := len(response.Header["Date"])
	response.Header.Del("Date")
	return fmt.Sprintf("%v %s %s %v dates=%d length=%d %v close=%v body=%d %.40q %v %v", interim, response.Proto, response.Status, response.Header,
		dates, response.ContentLength, response.TransferEncoding, response.Close, len(body), body, response.Trailer, err)
}

func TestHandlersFareAsUnderPlainNetHTTP(t *testing.T) {
	r := newRuntime(t, 1)
	for _, c := range scripts {
		t.Run(c.name, func(t *testing.T) {
			results := make(chan []string, 1)
			handle := func(w http.ResponseWriter, req *http.Request) {
				s := &script{ResponseWriter: w, r: req}
				defer func() { results <- s.results }()
				c.handle(s)
			}
			plain := httptest.NewUnstartedServer(http.HandlerFunc(handle))
			plain.Config.ErrorLog, plain.Config.Protocols = log.New(io.Discard, "", 0), new(http.Protocols)
			plain.Config.Protocols.SetHTTP1(true)
			plain.Config.Protocols.SetUnencryptedHTTP2(true)
			plain.Start()
			defer plain.Close()
			sites := []site{serveHTTP(r, handle), serveHTTP(r, handle, server.Middleware(func(next http.Handler) http.Handler { return next }))}
			for _, http2 := range []bool{false, true} {
				want, wantResults := transcript(clientFor(t, http2), plain.URL, c.request), <-results
				for _, s := range sites {
					testutil.Equal(t, transcript(clientFor(t, http2), s.url("/"), c.request), want)
					testutil.Are(t, <-results, wantResults...)
				}
			}
		})
	}
}

func TestTrailersThatARequestDidNotDeclareReachItsHandler(t *testing.T) {
	s := serveHTTP(newRuntime(t, 1), func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, rest(t, req.Body), req.Trailer) })
	testutil.Has(t, rest(t, dial(t, s.addr,
		"POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nSum: 1\r\n\r\n")), "amap[Sum:[1]]")
}
