package deploy_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
)

func ExampleFunc() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	type settings struct{ Greeting string }
	d, err := deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		var config settings
		if err := ctx.Config(&config); err != nil {
			return err
		}
		index, count := ctx.Instance()
		fmt.Println(config.Greeting, "from instance", index, "of", count)
		return nil
	}, deploy.Instances(2), deploy.Config(settings{Greeting: "hello"}))
	if err != nil {
		log.Fatal(err)
	}
	if err := d.Undeploy(rt.Context()); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// hello from instance 0 of 2
	// hello from instance 1 of 2
}
