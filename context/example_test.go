package context_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
)

func Example() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	d, err := deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		ticks := 0 // only this context's tasks touch it
		ctx.Every(time.Millisecond, func() {
			ticks++
			if ticks == 3 {
				deploy.StopSelf(ctx)
			}
		})
		ctx.OnClose(func(context.Context) error {
			fmt.Println("closed after", ticks, "ticks")
			return nil
		})
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	<-d.Done()
	// Output: closed after 3 ticks
}
