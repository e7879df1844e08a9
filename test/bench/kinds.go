package main

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/test/internal/cputime"
)

const (
	idleKinds = 200
	settleFor = 3 * time.Second
	idleFor   = 6 * time.Second
)

// runIdleKinds measures the processor time of a node whose kinds have each had one turn. PostgreSQL's own is left out.
func runIdleKinds(out io.Writer, opts options, s *servers) error {
	return s.withSite(func(at *site) error {
		ctx, err := at.startNode()
		if err != nil {
			return err
		}
		n := opts.size(idleKinds)
		err = forEach(n, 16, func(i int) error { return hostAndCall(ctx, "kind-"+strconv.Itoa(i)) })
		if err != nil {
			return err
		}
		debug.FreeOSMemory() // or returning what earlier workloads used would count
		time.Sleep(time.Duration(opts.size(int(settleFor))))

		brokersBefore, beforeErr := usedByBrokers(s.brokers)
		before := cputime.Used()
		began := time.Now()
		time.Sleep(time.Duration(opts.size(int(idleFor))))
		used := cputime.Used() - before
		brokersAfter, afterErr := usedByBrokers(s.brokers)
		percent := 100 / time.Since(began).Seconds()
		err = errors.Join(beforeErr, afterErr)
		if err == nil {
			fmt.Fprintf(out, "kinds on %s, %d idle: %.2f%% of a core in the node, and %.2f%% in %d NATS servers\n",
				s.name, n, used.Seconds()*percent, (brokersAfter-brokersBefore).Seconds()*percent, len(s.brokers))
		}
		return err
	})
}

func hostAndCall(ctx *vertigo.Context, name string) error {
	kind := entity.NewKind[int](name)
	add := entity.NewMethod[none, none](kind, "add")
	_, err := deploy.Func(ctx, func(ctx *vertigo.Context) error {
		return kind.Host(ctx, add.Handle(func(t *entity.Turn[int], _ none) (none, error) {
			*t.State++
			return none{}, nil
		}))
	})
	if err == nil {
		_, err = add.Request(ctx, "only", none{}, patiently)
	}
	return err
}
