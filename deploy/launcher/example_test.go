package launcher_test

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/server"
	"github.com/vertigo/vertigo/store/disk"
)

type greeting struct{}

func (*greeting) Start(ctx *vertigo.Context) error {
	fmt.Println("hello", ctx.Args())
	deploy.StopSelf(ctx)
	return nil
}

func ExampleMain() {
	launcher.Main(launcher.Verticles{
		"greeting": func() vertigo.Verticle { return &greeting{} },
	})
}

func ExampleRun() {
	verticles := launcher.Verticles{"greeting": func() vertigo.Verticle { return &greeting{} }}
	fmt.Println(launcher.Run(context.Background(), []string{"run", "greeting", "Ada"}, verticles, launcher.Output(io.Discard, io.Discard)))
	// Output:
	// hello [Ada]
	// 0
}

// app is the whole service. Its children stop before it, the newest first.
type app struct{}

func (app) Start(ctx *vertigo.Context) error {
	config := struct{ Listen string }{"localhost:8080"}
	err := ctx.Config(&config) // from -config FILE
	if err != nil {
		return err
	}
	_, err = deploy.Verticle(ctx, func() *greeting { return &greeting{} })
	if err != nil {
		return err
	}
	_, err = server.ListenHTTP(ctx, config.Listen, http.NewServeMux())
	return err
}

func ExampleData() {
	verticles := launcher.Verticles{"app": func() vertigo.Verticle { return app{} }}
	launcher.Main(verticles, launcher.Data(disk.Open))
}
