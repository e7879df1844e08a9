package actortest_test

import (
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// The manual quotes these.

func TestAStubRefusesADebit(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		actortest.StubMethod(k, debit, func(key string, amount int) (string, error) {
			return "", &eventbus.Failure{Code: 402, Message: "no funds"}
		})
		testutil.Says(t, testutil.Err(debit.Request(k.Context(), "ada", 5)), "no funds")
	})
}

func TestTheClientReachesASite(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(site()) // listens on ":8080"
		resp, err := k.Client().Get("http://localhost:8080/events")
		testutil.OK(t, err)
		defer func() { testutil.OK(t, resp.Body.Close()) }()
		testutil.Equal(t, resp.Header.Get("Content-Type"), "text/event-stream")
	})
}
