package build

import (
	"path/filepath"
	"slices"
	"strings"
)

// Unchanged builds a program as the last release had it against this tree, as a user does who upgrades only the library.
func Unchanged(dir, pkg string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := readDirectories(root); err != nil {
		return "", err
	}
	tree, err := filepath.Abs(filepath.Join(dir, "unchanged"))
	if err != nil {
		return "", err
	}
	if err := extract(root, Release, tree); err != nil {
		return "", err
	}
	files, err := filepath.Glob(filepath.Join(tree, pkg, "*.go"))
	if err != nil {
		return "", err
	}
	// Files that are named one by one take their imports from the module in which go runs, wherever they are.
	files = slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") })
	program := tree + ".exe"
	_, err = run(root, "go", append([]string{"build", "-ldflags=-s -w", "-o", program}, files...)...)
	return program, err
}
