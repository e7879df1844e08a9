package deploy_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var whichVersion = eventbus.NewAddress[struct{}, string]("version")

type release struct{ version string }

func (r *release) Start(ctx *vertigo.Context) error {
	_, err := whichVersion.Handle(ctx, func(context.Context, struct{}) (string, error) { return r.version, nil })
	return err
}

func (r *release) Stop(context.Context) error {
	fmt.Println(r.version, "has stopped")
	return nil
}

func ExampleReplace() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	d, err := deploy.Verticle(ctx, func() *release { return &release{"v1"} })
	if err == nil {
		err = deploy.Replace(ctx, d, func() *release { return &release{"v2"} })
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(whichVersion.Request(ctx, struct{}{}))
	// Output:
	// v1 has stopped
	// v2 <nil>
	// v2 has stopped
}
