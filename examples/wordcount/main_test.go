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
)

// sequentialTop shares no code with the program.
func sequentialTop(t *testing.T, dir string) string {
	counts := map[string]int{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(path, ".go") {
			return err
		}
		text, err := os.ReadFile(path)
		for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
			counts[word]++
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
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
		if err := os.WriteFile(filepath.Join(odd, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	dirs := []string{odd, t.TempDir()}
	if !testing.Short() { // chooseDir runs the go command
		sources, err := chooseDir(nil)
		if err != nil {
			t.Fatal(err)
		}
		dirs = append(dirs, filepath.Join(sources, "net"))
	}
	for _, dir := range dirs {
		var stdout, stderr strings.Builder
		if err := run(dir, &stdout, &stderr); err != nil {
			t.Fatal(err)
		}
		if got, want := stdout.String(), sequentialTop(t, dir); got != want {
			t.Errorf("in %s, got:\n%swant:\n%s", dir, got, want)
		}
		if !strings.Contains(stderr.String(), "files") {
			t.Errorf("in %s, no files were reported: %q", dir, stderr.String())
		}
	}
}

func TestABadDirectoryIsNamed(t *testing.T) {
	for dir, want := range map[string]string{"missing": "missing", "main.go": "not a directory"} {
		if err := run(dir, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %s, got %v, want an error that says %q", dir, err, want)
		}
	}
}
