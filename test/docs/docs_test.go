package docs

import (
	"cmp"
	"go/build"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	project = os.DirFS("../..")
	goBlock = regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	inline  = regexp.MustCompile("`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// inFile is a Go file that a page names, and the function that it then names, if any.
	inFile = regexp.MustCompile("`([\\w/]+\\.go)`(?:: `(?:\\w+\\.)?(\\w+)`)?")
	// notInAnchor is what a heading loses to become one.
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func pages() []string {
	return slices.Concat(testutil.Must(fs.Glob(project, "docs/*.md")), maintainersPages(), []string{"README.md", "CHANGELOG.md"})
}

func maintainersPages() []string { return testutil.Must(fs.Glob(project, "docs/internals/*.md")) }

func read(name string) string { return string(testutil.Must(fs.ReadFile(project, name))) }

// flatten drops indentation, so that an excerpt may come from inside a function.
func flatten(code string) string {
	flat := []string{""}
	for line := range strings.Lines(code) {
		flat = append(flat, strings.TrimSpace(line))
	}
	return strings.Join(flat, "\n") + "\n"
}

// An excerpt of a file that "go test ./..." builds is code that compiles, and mostly code that runs.
func TestEveryGoBlockIsAnExcerptOfCompiledCode(t *testing.T) {
	var sources []string
	testutil.OK(t, fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == ".git" || entry.Name() == "testdata"): // in a worktree, .git is a file
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && testutil.Must(build.Default.MatchFile(path.Join("../..", path.Dir(name)), entry.Name())):
			sources = append(sources, flatten(read(name)))
		}
		return nil
	}))
	blocks := 0
	for _, page := range pages() {
		for _, match := range goBlock.FindAllStringSubmatch(read(page), -1) {
			excerpt := flatten(match[1])
			blocks++
			if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) }) {
				t.Errorf("%s has code that no Go file has:\n%s", page, match[1])
			}
		}
	}
	testutil.Equal(t, blocks > 0, true)
}

func TestEveryLinkLeadsToAFileAndItsHeading(t *testing.T) {
	for _, page := range pages() {
		for _, match := range link.FindAllStringSubmatch(inline.ReplaceAllString(goBlock.ReplaceAllString(read(page), ""), ""), -1) {
			target := path.Join(path.Dir(page), cmp.Or(match[1], path.Base(page)))
			if _, err := fs.Stat(project, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor := match[2]; anchor != "" && !slices.Contains(anchorsOf(target), anchor) {
				t.Errorf("%s: %s has no heading %q", page, target, anchor)
			}
		}
	}
}

func TestEveryFileAndFunctionThatTheMaintainersPagesNameIsThere(t *testing.T) {
	var files []string
	for depth := range 4 {
		files = append(files, testutil.Must(fs.Glob(project, strings.Repeat("*/", depth)+"*.go"))...)
	}
	for _, page := range maintainersPages() {
		for _, match := range inFile.FindAllStringSubmatch(read(page), -1) {
			declaration := regexp.MustCompile(`(?m)^func (\(.*?\) )?` + match[2] + `\b`)
			isNamed := func(file string) bool {
				return strings.HasSuffix("/"+file, "/"+match[1]) && (match[2] == "" || declaration.MatchString(read(file)))
			}
			if !slices.ContainsFunc(files, isNamed) {
				t.Errorf("%s names %s, which is not there", page, match[0])
			}
		}
	}
}

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(read(page), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}
