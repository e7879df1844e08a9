package linefile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

func TestATailAwaitsALineThatIsBeingWrittenAndSkipsOneThatWasCut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lines")
	file := testutil.Must(os.Create(path))
	defer func() { testutil.OK(t, file.Close()) }()
	tail := linefile.Tail[struct{ N int }]{Path: path}
	for _, step := range []struct{ written, read string }{
		{"", "[]"},
		{"\n{\"N\":1}", "[{1}]"},
		{"", "[]"},
		{"\n{\"N\":2}\n{\"N", "[{2}]"},
		{"\":3}\n{\"N\":", "[{3}]"},
		{"\n{\"N\":5}", "[{5}]"},
	} {
		testutil.Must(file.WriteString(step.written))
		testutil.Equal(t, fmt.Sprint(testutil.Must(tail.Next())), step.read)
	}
}
