package values

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/internal/build"
	"github.com/vertigo/vertigo/test/values/source"
)

var seed = flag.Uint64("seed", 1, "the seed of the types and values")

func TestGeneratedTypes(t *testing.T) {
	short.Skip(t, "it compiles a program")
	program := compile(t, source.Program(*seed))
	for _, property := range []string{"ValuesReadBackOrAreRefused", "FieldsSurviveARollBack"} {
		t.Run(property, func(t *testing.T) {
			out, err := child.Command{Program: program, Args: []string{"-test.run", property, "-test.timeout", "5m"}}.Run(t, 10*time.Minute)
			t.Logf("%s", out)
			if err != nil {
				t.Errorf("with -seed %d: %v", *seed, err)
			}
		})
	}
}

// compile builds the files as if they were in source.Folder, so that nothing is written to the module.
func compile(t *testing.T, files map[string]string) string {
	root, err := build.ModuleRoot()
	testutil.OK(t, err)
	replace := map[string]string{}
	for name, text := range files {
		file := filepath.Join(t.TempDir(), "file.go")
		testutil.OK(t, os.WriteFile(file, []byte(text), 0o600))
		replace[filepath.Join(root, source.Folder, name)] = file
	}
	encoded, err := json.Marshal(map[string]any{"Replace": replace})
	testutil.OK(t, err)
	dir := t.TempDir()
	overlay := filepath.Join(dir, "overlay.json")
	testutil.OK(t, os.WriteFile(overlay, encoded, 0o600))
	// Each type instantiates much generic code, which compiles far faster if it is not optimised.
	program, err := build.Current(dir, source.Folder, "-overlay", overlay, "-gcflags=./"+source.Folder+"/...=-N -l -dwarf=false")
	testutil.OK(t, err)
	return program
}
