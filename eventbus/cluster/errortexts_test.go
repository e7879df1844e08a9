package cluster_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
	"github.com/vertigo/vertigo/shareddata"
)

// A node knows these errors of another by their texts alone. So if one is reworded, errors.Is fails between releases.
func TestTheTextsThatIdentifyErrorsNeverChange(t *testing.T) {
	const noStore = "there is no store: give vertigo.New the option WithStore, with one from " +
		"disk.Open or postgres.Open, or with store.Memory for a trial"
	pinned := map[string]error{
		"the request would wait for a turn that waits for it": entity.ErrCycle,
		"the stored record does not fit this program":         entity.ErrSchema,
		noStore:                                  entity.ErrNoStore,
		"the change was not committed":           entity.ErrNotCommitted,
		"the ID has been used with another body": entity.ErrIDReused,
		"invalid argument":                       entity.ErrInvalid,

		"the ID has been used, and its entity has been purged since": entity.ErrPurged,
		"the entity has changed since it was read":                   repair.ErrStale,
		"the state does not fit the host's type":                     repair.ErrMisfit,
		"the other node cannot be reached":                           peers.ErrUnreachable,
		"the run was cancelled":                                      workflow.ErrCancelled,
		"there is no such run":                                       workflow.ErrNotFound,

		"the request may only read, and its method is not served as a view": packet.ErrNotView,

		"the outcome of the commit is unknown":                                shareddata.ErrOutcomeUnknown,
		"the shared value cannot be read":                                     shareddata.ErrSchema,
		"the caller holds the lock or key already, and would wait for itself": shareddata.ErrReentrant,
		"the key, counter or lock is too busy":                                shareddata.ErrBusy,
	}
	for text, err := range pinned {
		testutil.Equal(t, err.Error(), text)
		testutil.Equal(t, packet.Sentinels[text], err)
	}
	for text := range packet.Sentinels {
		if pinned[text] == nil {
			t.Errorf("%q crosses nodes, and is not pinned here", text)
		}
	}
}

// The bus's own errors are known by number, and their texts are what the other node shows.
func TestTheBussErrorsKeepTheirNumbersAndTexts(t *testing.T) {
	url := startBroker(t).URL()
	n := join(t, url)
	c := newClient(t, url, n)
	for i, pinned := range []struct {
		err   error
		cause int
		text  string
	}{
		{eventbus.ErrNoHandlers, 2, "no consumer"},
		{eventbus.ErrTimeout, 3, "timed out"},
		{eventbus.ErrFull, 4, "the consumer is full"},
		{eventbus.ErrGone, 5, "gone"},
		{eventbus.ErrType, 6, "wrong type"},
		{eventbus.ErrTooLarge, 7, "the message is too large"},
	} {
		address := fmt.Sprint("fails.", i)
		testutil.Must(eventbus.NewAddress[int, int](address).Handle(n.Ctx, func(context.Context, int) (int, error) { return 0, pinned.err }))
		c.send(&wirev1.Frame{FlowControl: true, Envelopes: request(address, 1)})
		failure := c.nextAnswer().GetEnvelopes()[0].GetFailure()
		testutil.Equal(t, int(failure.GetCause()), pinned.cause)
		testutil.Equal(t, string(failure.GetMessage()), pinned.text)
	}
	c.send(&wirev1.Frame{FlowControl: true, Leaving: true})
}
