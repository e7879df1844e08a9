package actor_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var divide = eventbus.NewAddress[int, int]("divide")

type divider struct{ calls int }

func (d *divider) Start(ctx *vertigo.Context) error {
	ctx.OnPanic(func(error) { fmt.Println("crashed in call", d.calls) })
	_, err := divide.Handle(ctx, func(_ context.Context, by int) (int, error) {
		d.calls++
		return 100 / by, nil
	})
	return err
}

func ExampleRestart() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	_, err = deploy.Verticle(rt.Context(), func() *divider { return &divider{} },
		deploy.Instances(2), deploy.Supervise(actor.Restart(5, time.Minute)))
	if err != nil {
		log.Fatal(err)
	}
	for _, by := range []int{0, 0, 4} { // the last waits for a fresh instance
		quotient, err := divide.Request(rt.Context(), by)
		fmt.Println(quotient, err == nil)
	}
	// Output:
	// crashed in call 1
	// 0 false
	// crashed in call 1
	// 0 false
	// 25 true
}
