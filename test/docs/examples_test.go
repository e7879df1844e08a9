package docs

import (
	"go/parser"
	"go/token"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// A user copies an example, with its tests, into a module that cannot import this one's internal packages.
func TestNoExampleImportsAnInternalPackage(t *testing.T) {
	files := 0
	testutil.OK(t, fs.WalkDir(project, "examples", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") {
			return err
		}
		files++
		for _, spec := range testutil.Must(parser.ParseFile(token.NewFileSet(), name, read(name), parser.ImportsOnly)).Imports {
			if imported := testutil.Must(strconv.Unquote(spec.Path.Value)); slices.Contains(strings.Split(imported, "/"), "internal") {
				t.Errorf("%s imports %s", name, imported)
			}
		}
		return nil
	}))
	testutil.Equal(t, files > 0, true)
}
