package launcher_test

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type lines struct{ testutil.List[string] }

func (l *lines) Write(line []byte) (int, error) {
	l.Add(string(line))
	return len(line), nil
}

func (l *lines) await(t *testing.T, part string) string {
	return l.Await(t, part, func(line string) bool { return strings.Contains(line, part) })
}

func TestAdminDoesNotStartWithoutAToken(t *testing.T) {
	for _, token := range []string{"", " \n"} {
		t.Setenv("VERTIGO_ADMIN_TOKEN", token)
		code, output := run(t, "run", "show", "-admin", ":0")
		testutil.Equal(t, code, launcher.ExitUsage)
		testutil.Has(t, output, "VERTIGO_ADMIN_TOKEN")
	}
	t.Setenv("VERTIGO_ADMIN_TOKEN", "sesame")
	code, output := run(t, "run", "show", "-admin", ":99999")
	testutil.Equal(t, code, launcher.ExitNotStarted)
	testutil.Has(t, output, "admin: listening on")
}

func TestAdminServesOnlyItsProbesWithoutTheToken(t *testing.T) {
	short.Skip(t, "it starts a server")
	t.Setenv("VERTIGO_ADMIN_TOKEN", "sesame\n")
	ctx, drain := context.WithCancel(t.Context())
	var stderr lines
	exited := make(chan int, 1)
	go func() {
		exited <- launcher.Run(ctx, []string{"run", "polite", "-admin", ":0"}, verticles(io.Discard), launcher.Output(io.Discard, &stderr))
	}()
	defer func() {
		drain()
		testutil.Equal(t, testutil.Receive(t, exited), launcher.ExitClean)
	}()
	_, root, _ := strings.Cut(strings.TrimSpace(stderr.await(t, "the admin API is at")), " is at ")
	testutil.Has(t, root, "http://127.0.0.1:")
	stderr.await(t, "is running")

	basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
	for _, c := range []struct {
		path, authorization, accept string
		status                      int
	}{
		{"readyz", "", "", 200},
		{"livez", "", "text/html", 200},
		{"kinds", "Bearer sesame", "", 200},
		{"kinds", "bearer sesame", "", 200},
		{"", basic("anyone:sesame"), "text/html", 200},
		{"", "", "text/html", 401},
		{"", basic("sesame:"), "text/html", 401},
		{"", "", "", 403},
		{"?overview=", "", "", 403},
		{"snapshot.json", "", "", 403},
		{"kinds/wallet/readyz", "", "", 403},
		{"kinds", "Bearer sesam", "", 403},
		{"kinds", "Bearer", "", 403},
		{"kinds", "sesame", "", 403},
	} {
		r := testutil.Must(http.NewRequestWithContext(ctx, http.MethodGet, root+c.path, nil))
		r.Close = true
		r.Header.Set("Authorization", c.authorization)
		r.Header.Set("Accept", c.accept)
		response, err := http.DefaultClient.Do(r)
		testutil.OK(t, err)
		testutil.OK(t, response.Body.Close())
		if response.StatusCode != c.status {
			t.Errorf("%+v gave %d", c, response.StatusCode)
		}
		testutil.Equal(t, response.Header.Get("WWW-Authenticate") != "", c.status == http.StatusUnauthorized)
	}
}
