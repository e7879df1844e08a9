package main

import (
	"os"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/internal/testutil"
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
		testutil.Equal(t, testutil.Must(where.Request(k.Context(), struct{}{})), whereabouts{Process: os.Getpid()})
	})
}

func TestTheShowEndsInAFailover(t *testing.T) {
	var out strings.Builder
	testutil.OK(t, show(&out))
	testutil.Has(t, out.String(), "killing", "it runs in process")
}
