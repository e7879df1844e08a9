// Package build compiles a test's program against this tree, or against the released code.
package build

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/short"
)

const (
	// Release is the last released commit, the same as in .ci/api.
	Release = "3dac07255a2cda46e9e1df9ffe81971e0f30ba5e"
	// firstRelease shares no cluster with this tree, but what it stored still opens.
	firstRelease = "65973bfdaa239f2ba4e9087b62d065d4f09408b1"
)

// ErrNoRelease means that git is missing, or that this copy of the code lacks the released commit.
var ErrNoRelease = errors.New("the released code is not available")

// Current builds the program at pkg, a path from the module's root, into dir, and returns its file.
// The flags are for go build.
func Current(dir, pkg string, flags ...string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := readDirectories(root); err != nil {
		return "", err
	}
	return compile(root, pkg, filepath.Join(dir, "current.exe"), flags...)
}

// Released is Current for the last release. The program and the packages in with are copied from this tree.
func Released(dir, pkg string, with ...string) (string, error) {
	return transplant(filepath.Join(dir, "released"), Release, pkg, with)
}

// FirstReleased is Released for the first release, with the build tag "firstrelease".
func FirstReleased(dir, pkg string, with ...string) (string, error) {
	return transplant(filepath.Join(dir, "first"), firstRelease, pkg, with, "-tags=firstrelease")
}

// transplant builds a program of this tree against a commit, which it extracts into the directory tree.
func transplant(tree, commit, pkg string, with []string, flags ...string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := extract(root, commit, tree); err != nil {
		return "", err
	}
	for _, path := range append([]string{pkg}, with...) {
		copied := filepath.Join(tree, path)
		if err := errors.Join(os.RemoveAll(copied), os.CopyFS(copied, os.DirFS(filepath.Join(root, path)))); err != nil {
			return "", err
		}
	}
	// With -trimpath the build cache serves the release, whatever its directory.
	return compile(tree, pkg, tree+".exe", append(flags, "-trimpath")...)
}

// Commit is Current for a released commit exactly as it was: nothing is copied from this tree.
func Commit(dir, commit, pkg string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	tree := filepath.Join(dir, commit)
	if err := extract(root, commit, tree); err != nil {
		return "", err
	}
	return compile(tree, pkg, tree+".exe", "-trimpath")
}

// extract writes the files of a commit of the repository at root into the directory tree.
func extract(root, commit, tree string) error {
	if _, err := run(root, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		return fmt.Errorf("%w: it needs git and the commit %.7s, which a shallow clone lacks: %w", ErrNoRelease, commit, err)
	}
	archive, err := run(root, "git", "archive", "--format=zip", commit)
	if err != nil {
		return err
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(tree, files)
}

// TB is what Require needs of a test.
type TB interface {
	Helper()
	Skip(args ...any)
	Fatal(args ...any)
}

// Require stops a test if a build has failed. ErrNoRelease only skips it, unless the environment has CI=true.
// A short run builds nothing, and skips the test.
func Require(t TB, err error) {
	t.Helper()
	if errors.Is(err, child.ErrShort) || errors.Is(err, ErrNoRelease) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}

// ModuleRoot returns the directory of go.mod.
func ModuleRoot() (string, error) {
	out, err := run(".", "go", "list", "-m", "-f", "{{.Dir}}")
	return strings.TrimSpace(string(out)), err
}

// readDirectories makes a cached test result depend on the source: go test sees what the test opens, and not
// what a compiler that it starts does.
func readDirectories(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

func compile(root, pkg, program string, flags ...string) (string, error) {
	program, err := filepath.Abs(program)
	if err == nil {
		_, err = run(root, "go", slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", program}, flags, []string{"./" + pkg})...)
	}
	return program, err
}

func run(dir, program string, args ...string) ([]byte, error) {
	if short.On() {
		return nil, child.ErrShort
	}
	var complaint bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", program, args[0], err, &complaint)
	}
	return out, nil
}

// HasRaceDetector reports whether this program was built with it.
func HasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
