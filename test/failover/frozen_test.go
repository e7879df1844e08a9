//go:build unix

package failover

import (
	"testing"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestNoRequestGoesToAFrozenNodeAfterATakeOver(t *testing.T) {
	s := newSite(t)
	observer := s.startObserver()
	a := s.startNode("a", s.brokers[0].URL())
	s.startNode("b", s.brokers[1].URL())
	observer.expectAnswer("singleton", "a")
	testutil.OK(t, a.Freeze())
	taken := s.await("serving", "b")
	for range 20 {
		got, err := whoIs("singleton").Request(observer.Ctx, false, eventbus.Timeout(2*time.Second))
		testutil.OK(t, err)
		testutil.Equal(t, got, "b")
	}
	testutil.OK(t, a.Resume())
	testutil.Equal(t, s.await("stopped", "a").token < taken.token, true)
}
