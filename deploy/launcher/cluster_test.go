package launcher_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// countingNode counts the launcher's calls of Close. A runtime closes its node by other means.
type countingNode struct {
	*cluster.Node
	closes *int
}

func (n countingNode) Close() error {
	*n.closes++
	return n.Node.Close()
}

func TestClusterJoinsWithItsOptionsAndClosesTheNodesThatNoRuntimeTakes(t *testing.T) {
	url, namespace := testbroker.Start(t).URL(), cluster.Namespace("shop")
	greet := eventbus.NewAddress[string, string]("greet")
	other := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect(url, namespace))))
	defer func() { testutil.OK(t, other.Close(context.Background())) }()
	testutil.Must(greet.Handle(other.Ctx, func(_ context.Context, name string) (string, error) { return "hello, " + name, nil }))

	for _, c := range []struct {
		args, want   string
		code, closes int
	}{
		{"run ask -cluster URL", "hello, Ada", launcher.ExitClean, 0},
		{"run ask -cluster URL -cluster URL", "hello, Ada", launcher.ExitClean, 1},
		{"run ask", "no consumer", launcher.ExitNotStarted, 0},
		{"run ask -cluster=", "the URL is empty", launcher.ExitNotStarted, 0},
		{"run ask -cluster URL -fail unreachable", "unreachable", launcher.ExitNotStarted, 1},
		{"run ask -cluster URL -invalid option", "-1", launcher.ExitNotStarted, 1},
		{"--help", "-cluster URL", launcher.ExitClean, 0},
	} {
		var out, stderr bytes.Buffer
		ask := startFunc(func(ctx *vertigo.Context) error {
			defer deploy.StopSelf(ctx)
			greeting, err := greet.Request(ctx, "Ada")
			fmt.Fprintln(&out, greeting)
			return err
		})
		closes := 0
		connect := func(url string, opts ...cluster.Option) (countingNode, error) {
			node, err := cluster.Connect(url, opts...)
			return countingNode{node, &closes}, err
		}
		code := launcher.Run(t.Context(), strings.Fields(strings.ReplaceAll(c.args, "URL", url)),
			launcher.Verticles{"ask": func() vertigo.Verticle { return ask }},
			launcher.Output(&out, &stderr), launcher.Cluster(connect, namespace),
			launcher.Flag("fail", "", func(text string) (vertigo.Option, error) { return nil, errors.New(text) }),
			launcher.Flag("invalid", "", func(string) (vertigo.Option, error) { return vertigo.WithEventLoops(-1), nil }))
		testutil.Equal(t, code, c.code)
		testutil.Has(t, out.String()+stderr.String(), c.want)
		testutil.Equal(t, closes, c.closes)
	}
}
