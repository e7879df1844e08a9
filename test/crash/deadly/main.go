// Command deadly hosts a workflow on a disk store, one of whose runs has a step that ends the process. Each line of its
// input is a command, as a JSON array of an action and a key. It numbers its answers, and runs until its input ends.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store/disk"
)

const deadlyStatus = 86

var (
	dir     = flag.String("data", "", "the store's directory")
	version = flag.Int("version", 0, "the workflow's version")
	mended  = flag.Bool("mended", false, "let the deadly step return")

	job = workflow.New[struct{}, string]("job")
)

func main() {
	flag.Parse()
	err := serve()
	if err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	kept, err := disk.Open(*dir)
	if err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithStore(kept))
	if err != nil {
		return err
	}
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error { return job.Host(ctx, run, workflow.Version(*version)) })
	input := json.NewDecoder(os.Stdin)
	for number := 1; err == nil && input.More(); number++ {
		var command [2]string
		var answer any
		err = input.Decode(&command)
		if err == nil {
			answer, err = perform(rt.Context(), command[0], command[1])
		}
		if err == nil {
			fmt.Printf("answer %d: %v\n", number, answer)
		}
	}
	return errors.Join(err, rt.Close(context.Background()))
}

func perform(ctx context.Context, action, key string) (any, error) {
	switch action {
	case "start":
		return "started", job.Start(ctx, key, struct{}{})
	case "retry":
		return "retried", job.Retry(ctx, key)
	case "await":
		return job.Await(ctx, key)
	case "status":
		status, err := job.Status(ctx, key)
		return fmt.Sprint(status.State, ": ", status.Err), err
	}
	return nil, fmt.Errorf("there is no action %q", action)
}

// run does what its key says.
func run(r *workflow.Run, _ struct{}) (string, error) {
	err := step(r, "first", func() {})
	switch r.Key {
	case "deadly":
		err = errors.Join(err, step(r, "deadly", die))
	case "quick":
		for range 100 {
			err = errors.Join(err, step(r, "quick", func() { time.Sleep(10 * time.Millisecond) }))
		}
	case "slow":
		err = errors.Join(err, step(r, "slow", func() { time.Sleep(2 * time.Second) }))
	case "sleeping":
		err = errors.Join(err, r.Sleep("long", 2*time.Second))
	default:
		err = errors.Join(err, r.Sleep("short", 200*time.Millisecond))
	}
	return "done", err
}

func step(r *workflow.Run, name string, body func()) error {
	key := r.Key
	_, err := workflow.Step(r, name, func(context.Context, string) (struct{}, error) {
		fmt.Printf("%s tries %s\n", key, name)
		body()
		return struct{}{}, nil
	})
	return err
}

// die takes long enough for other runs to have begun their steps.
func die() {
	if !*mended {
		time.Sleep(200 * time.Millisecond)
		os.Exit(deadlyStatus)
	}
}
