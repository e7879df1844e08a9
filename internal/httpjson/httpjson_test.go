package httpjson_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const limit = 30

func read(body io.Reader, checkType func(http.Header, []byte) error) (string, error) {
	data, err := httpjson.ReadBody(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body), limit, checkType)
	return string(data), err
}

func expectProblem(t *testing.T, err error, status int, says string) {
	t.Helper()
	problem, _ := errors.AsType[*httpjson.Problem](err)
	if problem == nil {
		t.Fatalf("%v is no problem", err)
	}
	testutil.Equal(t, problem.Status, status)
	testutil.Says(t, err, says)
}

func TestABodyLosesOnlyWhatIsAroundIt(t *testing.T) {
	full := strings.Repeat("1", limit)
	for body, want := range map[string]string{
		"": "", " \n": "", "\uFEFF {\"a\": 1}\r\n": `{"a": 1}`, full: full,
		`"\ud83d\ude00"`: `"\ud83d\ude00"`, `"\\ud83d"`: `"\\ud83d"`, `"\ufffd"`: `"\ufffd"`, `"\`: `"\`, `"\ud8`: `"\ud8`,
	} {
		testutil.Equal(t, testutil.Must(read(strings.NewReader(body), nil)), want)
	}
	testutil.Equal(t, testutil.Must(read(nil, nil)), "")
}

func TestWhatADecoderWouldAlterIsRefused(t *testing.T) {
	for _, body := range []string{"\"\xff\"", `"\ud83d"`, `"\ude00"`, `"\ude00\ud83d"`, `"\ud83d\u0041"`, `"\\\uD83D"`, `"\ud83d\ude00\ud83d`} {
		expectProblem(t, testutil.Err(read(strings.NewReader(body), nil)), 400, "Unicode")
	}
}

func TestABodyThatIsTooLargeOrCutOffIsRefused(t *testing.T) {
	large := strings.Repeat("1", limit+1)
	expectProblem(t, testutil.Err(read(strings.NewReader(large), nil)), 413, "30 bytes")
	expectProblem(t, testutil.Err(read(io.MultiReader(strings.NewReader(large)), nil)), 413, "30 bytes") // of no declared length
	expectProblem(t, testutil.Err(read(iotest.ErrReader(io.ErrUnexpectedEOF), nil)), 400, "whole")
	testutil.Is(t, testutil.Err(read(iotest.ErrReader(core.ErrClosed), nil)), core.ErrClosed)
}

func TestTheTypeIsCheckedFirstUnlessThereIsNoBody(t *testing.T) {
	refuse := func(http.Header, []byte) error { return httpjson.Refuse(415, "not %s", "JSON") }
	expectProblem(t, testutil.Err(read(strings.NewReader("\xff"), refuse)), 415, "not JSON")
	testutil.OK(t, testutil.Err(read(strings.NewReader(" "), refuse)))
}

func TestAnswersHaveTheirHeaders(t *testing.T) {
	headers := func(w *httptest.ResponseRecorder) []string {
		h := w.Header()
		return []string{h.Get("Content-Type"), h.Get("Cache-Control"), h.Get("X-Content-Type-Options"), h.Get("Retry-After")}
	}
	w := httptest.NewRecorder()
	httpjson.NewProblem(503, "busy").Write(w)
	testutil.Equal(t, w.Code, 503)
	testutil.Equal(t, w.Body.String(), `{"type":"about:blank","title":"Service Unavailable","status":503,"detail":"busy"}`+"\n")
	testutil.Are(t, headers(w), "application/problem+json", "no-store", "nosniff", "1")

	w = httptest.NewRecorder()
	w.Header().Set("Cache-Control", "max-age=5")
	httpjson.Write(w, 202, []byte("{}"))
	testutil.Equal(t, w.Code, 202)
	testutil.Equal(t, w.Body.String(), "{}\n")
	testutil.Are(t, headers(w), "application/json", "max-age=5", "nosniff", "")
}
