package main

import (
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testutil"
)

func TestAShortSoakAccountsForEveryMessage(t *testing.T) {
	var out strings.Builder
	testutil.OK(t, run(&out, time.Second, 1))
	testutil.Has(t, out.String(), "handled")
}

func TestTheBooksNoticeALossAndADuplicate(t *testing.T) {
	lost, doubled := new(accounting), new(accounting)
	lost.issue(new(ticket), 1)
	testutil.Says(t, lost.balance(), "1 messages are not accounted for")
	twice := doubled.issue(new(ticket), 1)
	doubled.settle(twice, handled)
	doubled.noteDeadLetter(eventbus.DeadLetter{Body: twice})
	testutil.Says(t, doubled.balance(), "a fate too many")
}

func TestTheBooksNoticeATimeoutThatWasNotMeant(t *testing.T) {
	b, timeout := new(accounting), &eventbus.Error{Delivered: true, Err: eventbus.ErrTimeout}
	b.noteError(&ticket{hasty: true}, timeout)
	testutil.OK(t, b.balance())
	b.noteError(new(ticket), timeout)
	testutil.Says(t, b.balance(), "left to time out")
}
