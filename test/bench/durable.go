package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/vertigo/vertigo"
)

func appendsPerSecond(dir string, n int) (rate float64, err error) {
	file, err := os.OpenFile(filepath.Join(dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	record := make([]byte, stateBytes)
	return perSecond(1, n, func(_, _ int) error {
		_, err := file.Write(record)
		return errors.Join(err, file.Sync())
	})
}

func runDurable(out io.Writer, opts options) error {
	type load struct {
		name                 string
		callers, keys, turns int
	}
	loads := []load{
		{"a bare append and fsync", 0, 0, 3000}, {"one caller", 1, 1, 3000},
		{"256 callers on one key", callers, 1, 60_000}, {"256 callers on 256 keys", callers, callers, 60_000},
	}
	rates, err := compare(opts, loads, func(l load) (rate float64, err error) {
		err = inTempDir(func(dir string) error {
			if l.callers == 0 {
				rate, err = appendsPerSecond(dir, opts.size(l.turns))
				return err
			}
			return onDisk(dir, func(ctx *vertigo.Context) error {
				rate, err = turnsPerSecond(ctx, l.callers, l.keys, opts.size(l.turns))
				return err
			})
		})
		return rate, err
	})
	for i, rate := range rates {
		fmt.Fprintf(out, "durable turns a second on disk, %s: %.0f (%.2fx)\n", loads[i].name, rate, rate/rates[0])
	}
	return err
}
