package main

import (
	"os"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "node" {
		main()
		return
	}
	m.Run()
}

func TestTheBeaconNeedsNoCluster(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(beacon{})
		want := whereabouts{Process: os.Getpid()}
		if got, err := where.Request(k.Context(), struct{}{}); err != nil || got != want {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	})
}

func TestTheShowEndsInAFailover(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a NATS server and processes")
	}
	var out strings.Builder
	if err := show(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"killing", "it runs in process"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from the output:\n%s", want, out.String())
		}
	}
}
