package eventbus_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

func ExampleAddress_Request() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	if _, err := deploy.Func(ctx, startStock); err != nil {
		log.Fatal(err)
	}
	left, err := reserve.Request(ctx, "tea")
	fmt.Println(left, err) // 0 <nil>
	// Output: 0 <nil>
}

// A consumer may keep a request, and answer it from a later task.
func ExampleAddress_Consume() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	findOpponent := eventbus.NewAddress[string, string]("game.find-opponent")
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		var waiting *eventbus.Message[string, string]
		_, err := findOpponent.Consume(ctx, func(m eventbus.Message[string, string]) {
			if waiting == nil {
				waiting = &m // keep it, and answer when the next player comes
				return
			}
			waiting.Reply(m.Body())
			m.Reply(waiting.Body())
			waiting = nil
		})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx := rt.Context()
	fmt.Println(future.All(findOpponent.RequestAsync(ctx, "Ada"), findOpponent.RequestAsync(ctx, "Grace")).Await(ctx))
	// Output: [Grace Ada] <nil>
}

func ExampleGroup() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }() // which handles what has been published
	ordered := eventbus.NewTopic[string]("shop.ordered")
	startBilling := func(ctx *vertigo.Context) error {
		_, err := ordered.Consume(ctx, func(e eventbus.Event[string]) {
			fmt.Println("billing", e.Body()) // once for each order
		}, eventbus.Group("billing"))
		return err
	}
	_, err = deploy.Func(rt.Context(), startBilling, deploy.Instances(4))
	if err != nil {
		log.Fatal(err)
	}
	if err := ordered.Publish(rt.Context(), "order-7"); err != nil {
		log.Fatal(err)
	}
	// Output: billing order-7
}

func ExampleBus_OnDeadLetter() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	eventbus.From(ctx).OnDeadLetter(func(d eventbus.DeadLetter) {
		fmt.Println("not handled:", d.Address, d.Body)
	})
	consumer, err := soldOut.Consume(ctx, func(e eventbus.Event[string]) { fmt.Println("handled:", e.Body()) })
	if err != nil {
		log.Fatal(err)
	}
	consumer.Pause() // so that it still holds the message when it closes
	if err := errors.Join(soldOut.Send(ctx, "tea"), consumer.Close()); err != nil {
		log.Fatal(err)
	}
	// Output: not handled: stock.sold-out tea
}

func ExampleBus_InterceptOutbound() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	if _, err := deploy.Func(ctx, startStock); err != nil {
		log.Fatal(err)
	}
	errNoUser := errors.New("the request names no user")
	eventbus.From(ctx).InterceptOutbound(func(_ context.Context, d *eventbus.Delivery) error {
		if d.Way() == eventbus.Requested && d.Header("user") == "" {
			return errNoUser // the message stops here, and its sender gets the error
		}
		return nil
	})
	_, err = reserve.Request(ctx, "tea")
	fmt.Println("stopped:", errors.Is(err, errNoUser))
	fmt.Println(reserve.Request(ctx, "tea", eventbus.Header("user", "ada")))
	// Output:
	// stopped: true
	// 0 <nil>
}
