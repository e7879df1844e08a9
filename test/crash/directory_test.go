package crash

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func deposit(t *testing.T, c *client) {
	testutil.Equal(t, c.call(http.MethodPost, "/wallets/ada/deposits", "", `{"amount": 5}`, nil), http.StatusOK)
}

// refused checks that the program will not start on dir, and says why.
func refused(t *testing.T, dir, why string) {
	t.Helper()
	p := serve(t, dir)
	testutil.Says(t, p.Stop(testutil.Patience), "exit status 1")
	testutil.Has(t, p.said(), filepath.Base(dir), why)
	t.Log(p.said())
}

func TestASecondProcessIsRefusedAndTheFirstGoesOn(t *testing.T) {
	dir := t.TempDir()
	first := serve(t, dir)
	c := newClient(t, first.address(t))
	deposit(t, c)
	refused(t, dir, "in use")
	deposit(t, c)

	first.kill(t)
	c.moveTo(serve(t, dir).address(t))
	testutil.Equal(t, get[wallet](c, "/wallets/ada").Available, 10)
}

func TestABadDataFileIsRefusedAndLeftAsItIs(t *testing.T) {
	dir := t.TempDir()
	p := serve(t, dir)
	c := newClient(t, p.address(t))
	deposit(t, c)
	p.kill(t)
	file := filepath.Join(dir, "store.db")
	whole := testutil.Must(os.ReadFile(file))

	for _, bad := range []struct {
		name, why string
		content   []byte
	}{
		{"cut in half", "truncated", whole[:len(whole)/2]},
		{"cut to 100 bytes", "truncated", whole[:100]},
		{"emptied", "truncated", nil},
		{"foreign", "not a", bytes.Repeat([]byte("somebody's notes\n"), 4000)},
	} {
		t.Run(bad.name, func(t *testing.T) {
			testutil.OK(t, os.WriteFile(file, bad.content, 0o600))
			refused(t, dir, bad.why)
			if !bytes.Equal(testutil.Must(os.ReadFile(file)), bad.content) {
				t.Error("the file was changed")
			}
		})
	}

	testutil.OK(t, os.WriteFile(file, whole, 0o600))
	c.moveTo(serve(t, dir).address(t))
	testutil.Equal(t, get[wallet](c, "/wallets/ada").Available, 5)
}
