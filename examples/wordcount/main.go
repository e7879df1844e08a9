// Wordcount prints the ten commonest words in the .go files under a directory.
//
//	go run ./examples/wordcount [DIR]
//
// DIR is by default the Go toolchain's own source. A word is a maximal run of Unicode letters, case kept.
//
// Readers, on workers, count each file and send the counts to shards, on event loops, each of which owns
// some of the words. Small capacities and SendWait keep a fast stage from running ahead of a slow one.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
)

const topWords = 10

func main() {
	dir, err := chooseDir(os.Args[1:])
	if err == nil {
		err = run(dir, os.Stdout, os.Stderr)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "wordcount:", err)
		os.Exit(1)
	}
}

func chooseDir(args []string) (string, error) {
	switch {
	case len(args) > 1 || len(args) == 1 && strings.HasPrefix(args[0], "-"):
		return "", errors.New("usage: wordcount [DIR]")
	case len(args) == 1:
		return args[0], nil
	}
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("finding the Go toolchain: %w", err)
	}
	return filepath.Join(strings.TrimSpace(string(root)), "src"), nil
}

func run(dir string, stdout, stderr io.Writer) (err error) {
	paths, err := goFiles(dir)
	if err != nil {
		return err
	}
	rt, err := vertigo.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()

	top, err := count(rt.Context(), paths, stderr)
	if err != nil {
		return err
	}
	for _, t := range top {
		if _, err := fmt.Fprintln(stdout, t.count, t.word); err != nil {
			return err
		}
	}
	return nil
}

// goFiles lists the regular .go files under dir. It follows dir itself if that is a link, and no other.
func goFiles(dir string) ([]string, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", dir)
	}
	var paths []string
	err := filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && filepath.Ext(path) == ".go" {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

func count(ctx *vertigo.Context, paths []string, stderr io.Writer) ([]tally, error) {
	shards, allRead := runtime.GOMAXPROCS(0), future.NewPromise[struct{}](ctx)
	if _, err := deploy.Verticle(ctx, func() *shard { return &shard{} }, deploy.Instances(shards)); err != nil {
		return nil, err
	}
	if _, err := deploy.Verticle(ctx, func() *reader { return &reader{shards: shards} },
		deploy.Worker(), deploy.Instances(2*shards)); err != nil {
		return nil, err
	}
	if _, err := deploy.Verticle(ctx, func() *reporter { return &reporter{out: stderr, files: len(paths), done: allRead} },
		deploy.Worker()); err != nil {
		return nil, err
	}

	for _, path := range paths {
		if err := files.SendWait(ctx, path); err != nil {
			return nil, err
		}
	}
	if _, err := allRead.Future().Await(ctx); err != nil {
		return nil, err
	}

	// Each shard has by now accepted all its counts, and a request is queued behind them.
	var best []tally
	for i := range shards {
		top, err := topOf(i).Request(ctx, topWords)
		if err != nil {
			return nil, err
		}
		best = append(best, top...)
	}
	return commonest(best, topWords), nil
}
