package linking

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const module = "github.com/vertigo/vertigo"

// askedFor has each large dependency, and the only public packages that may bring it in.
var askedFor = map[string][]string{
	"github.com/nats-io/nats.go":               {"eventbus/cluster", "eventbus/cluster/embedded", "deploy/ha"},
	"github.com/nats-io/nats-server/v2/server": {"eventbus/cluster/embedded"},
	"github.com/cockroachdb/pebble/v2":         {"store/disk"},
	"go.etcd.io/bbolt":                         nil, // only tests use it, to write the disk store's old layout
	"github.com/jackc/pgx/v5":                  {"store/postgres"},
	"github.com/coder/websocket":               {"eventbus/bridge"},
}

func TestOnlyThePackagesThatNeedALargeDependencyLinkIt(t *testing.T) {
	short.Skip(t, "it runs go list")
	listing := testutil.Must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"/...").Output())
	linked := map[string]bool{}
	for line := range strings.Lines(string(listing)) {
		imports := strings.Fields(line)
		name := strings.TrimPrefix(imports[0], module+"/")
		top, _, _ := strings.Cut(name, "/")
		if slices.Contains([]string{"internal", "test", "examples"}, top) {
			continue
		}
		for dependency, allowed := range askedFor {
			if !slices.Contains(imports, dependency) {
				continue
			}
			linked[dependency] = true
			if !slices.Contains(allowed, name) {
				t.Errorf("%s links %s", name, dependency)
			}
		}
	}
	for dependency, allowed := range askedFor {
		if len(allowed) > 0 && !linked[dependency] {
			t.Errorf("nothing links %s, so its name is out of date", dependency)
		}
	}
}
