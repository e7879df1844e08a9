package main

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/vertigo/vertigo/internal/testutil"
)

// sequentialTop shares no code with the program.
func sequentialTop(t *testing.T, dir string) string {
	counts := map[string]int{}
	testutil.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(path, ".go") {
			return err
		}
		text, err := os.ReadFile(path)
		for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
			counts[word]++
		}
		return err
	}))
	words := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(words, func(a, b string) int { return counts[b] - counts[a] })
	var top strings.Builder
	for _, word := range words[:min(10, len(words))] {
		fmt.Fprintln(&top, counts[word], word)
	}
	return top.String()
}

func TestItAgreesWithASequentialCount(t *testing.T) {
	odd := t.TempDir()
	for name, text := range map[string]string{
		"a.go": "\uFEFFgröße Größe\r\ngröße_x9y 世界\xffgröße", "empty.go": "", "notes.txt": "x x x x x",
	} {
		testutil.OK(t, os.WriteFile(filepath.Join(odd, name), []byte(text), 0o600))
	}
	for _, dir := range []string{filepath.Join(testutil.Must(chooseDir(nil)), "net"), odd, t.TempDir()} {
		var stdout, stderr strings.Builder
		testutil.OK(t, run(dir, &stdout, &stderr))
		testutil.Equal(t, stdout.String(), sequentialTop(t, dir))
		testutil.Has(t, stderr.String(), "files")
	}
}

func TestABadDirectoryIsNamed(t *testing.T) {
	testutil.Says(t, run("missing", io.Discard, io.Discard), "missing")
	testutil.Says(t, run("main.go", io.Discard, io.Discard), "not a directory")
}
