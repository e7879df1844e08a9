package main

import (
	"fmt"
	"io"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
)

type fileRead struct {
	words int
	err   error
}

var progress = eventbus.NewTopic[fileRead]("progress")

// reporter prints the progress, and ends done when every file is counted or one has failed.
type reporter struct {
	out         io.Writer
	files       int
	done        *future.Promise[struct{}]
	read, words int
}

func (r *reporter) Start(ctx *vertigo.Context) error {
	ticker := ctx.Every(250*time.Millisecond, r.print)
	finishIfAllRead := func() {
		if r.read == r.files {
			ticker.Stop()
			r.print()
			r.done.Complete(struct{}{})
		}
	}
	finishIfAllRead()
	// Room for every report, so that none is lost however slowly they are printed.
	_, err := progress.Consume(ctx, func(e eventbus.Event[fileRead]) {
		if err := e.Body().err; err != nil {
			r.done.Fail(err)
			return
		}
		r.read++
		r.words += e.Body().words
		finishIfAllRead()
	}, eventbus.Capacity(r.files+1))
	return err
}

func (r *reporter) print() {
	fmt.Fprintf(r.out, "%d of %d files, %d words\n", r.read, r.files, r.words)
}
