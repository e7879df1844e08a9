package launcher_test

import (
	"context"
	"fmt"
	"io"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/launcher"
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

func ExampleData() {
	verticles := launcher.Verticles{"greeting": func() vertigo.Verticle { return &greeting{} }}
	launcher.Main(verticles, launcher.Data(disk.Open))
}
