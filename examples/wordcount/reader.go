package main

import (
	"bufio"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"unicode"
	"unicode/utf8"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

var (
	files     = eventbus.NewTopic[string]("files")
	shardSeed = maphash.MakeSeed()
)

// reader counts the words of one file at a time. It is a worker, so it may block on the disk.
type reader struct {
	shards int
}

func (r *reader) Start(ctx *vertigo.Context) error {
	_, err := files.Consume(ctx, func(e eventbus.Event[string]) {
		words, err := r.read(ctx, e.Body())
		if err := progress.Publish(ctx, fileRead{words, err}); err != nil {
			ctx.Logger().Error("reporting progress", "error", err)
		}
	}, eventbus.Capacity(4), eventbus.MaxInFlight(1))
	return err
}

func (r *reader) read(ctx *vertigo.Context, path string) (words int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	counts, err := countWords(file)
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", path, err)
	}

	batches := make([][]tally, r.shards)
	for word, count := range counts {
		i := maphash.String(shardSeed, word) % uint64(r.shards)
		batches[i] = append(batches[i], tally{word, *count})
		words += *count
	}
	for i, batch := range batches {
		if err := countsOf(i).SendWait(ctx, batch); err != nil {
			return 0, err
		}
	}
	return words, nil
}

func countWords(text io.Reader) (map[string]*int, error) {
	counts, in := map[string]*int{}, bufio.NewReader(text)
	for word := []byte(nil); ; {
		r, _, err := in.ReadRune()
		if err == nil && unicode.IsLetter(r) {
			word = utf8.AppendRune(word, r)
			continue
		}
		if count := counts[string(word)]; count != nil {
			*count++
		} else if len(word) > 0 {
			counts[string(word)] = new(1)
		}
		word = word[:0]
		if errors.Is(err, io.EOF) {
			return counts, nil
		} else if err != nil {
			return nil, err
		}
	}
}
