package tutorial

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const root = "../.."

var (
	stepHeading = regexp.MustCompile(`(?m)^## \d+\. `)
	block       = regexp.MustCompile("(?s)(.*?)```(\\w*)\n(.*?)```") // the text before it, its language, its body
	instruction = regexp.MustCompile("(Create|Replace) `(\\w+\\.go)`")
)

// step is one numbered section of the page.
type step struct {
	pkg      string            // its package, from the module's root
	files    map[string]string // the reader's folder at its end
	commands []command
}

// command is a line of a console block that starts with "$", and the lines under it.
type command struct{ line, prints string }

func readFile(path string) string {
	return strings.ReplaceAll(string(testutil.Must(os.ReadFile(path))), "\r\n", "\n")
}

func readSteps(t *testing.T) (steps []step) {
	folder := map[string]string{}
	for i, section := range stepHeading.Split(readFile(root+"/docs/tutorial.md"), -1)[1:] {
		s := step{pkg: fmt.Sprintf("examples/tutorial/step%d", i+1)}
		for _, match := range block.FindAllStringSubmatch(section, -1) {
			switch before, language, body := match[1], match[2], match[3]; language {
			case "go":
				paste(t, folder, before, body)
			case "console":
				for _, text := range strings.Split("\n"+body, "\n$ ")[1:] {
					line, prints, _ := strings.Cut(text, "\n")
					s.commands = append(s.commands, command{line, strings.TrimSpace(prints)})
				}
			default:
				t.Fatalf("step %d has a block that is neither a file nor commands:\n%s", i+1, body)
			}
		}
		s.files = maps.Clone(folder)
		steps = append(steps, s)
	}
	if packages := testutil.Must(filepath.Glob(root + "/examples/tutorial/step*")); len(steps) == 0 || len(steps) != len(packages) {
		t.Fatalf("the page has %d steps, for the packages %v", len(steps), packages)
	}
	return steps
}

// paste puts code in the file that the text before it names.
func paste(t *testing.T, folder map[string]string, before, code string) {
	told := instruction.FindAllStringSubmatch(before, -1)
	if len(told) != 1 {
		t.Fatalf("this text should name one file to create or replace:\n%s", before)
	}
	verb, name := told[0][1], told[0][2]
	if _, exists := folder[name]; exists != (verb == "Replace") {
		t.Fatalf("%q is the wrong verb for %s:\n%s", verb, name, before)
	}
	folder[name] = code
}

func TestPastingThePageGivesEachStepsPackage(t *testing.T) {
	for _, s := range readSteps(t) {
		var names []string
		for _, path := range testutil.Must(filepath.Glob(filepath.Join(root, s.pkg, "*.go"))) {
			name := filepath.Base(path)
			names = append(names, name)
			if readFile(path) != s.files[name] {
				t.Errorf("%s/%s differs from what the page has given by then:\n%s", s.pkg, name, s.files[name])
			}
		}
		if pasted := slices.Sorted(maps.Keys(s.files)); !slices.Equal(names, pasted) {
			t.Errorf("%s has %v, and the reader has %v", s.pkg, names, pasted)
		}
	}
}
