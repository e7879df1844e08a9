package entity_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestTheKitReportsAViewThatChangesItsState(t *testing.T) {
	for _, j := range []journals{durableJournals, volatileJournals} {
		actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
			reported := k.ExpectPanics()
			k.Deploy(startFunc(j.host(nil, j.act.View(addLine))))
			testutil.Says(t, testutil.Err(j.act.Request(k.Context(), "a", "x")), "changed the state")
			k.Settle()
			testutil.Says(t, errors.Join(reported()...), "serve it with Handle")
		})
	}
}

func TestEachEffectCountsOnceThroughRebootsAndFailedCommits(t *testing.T) {
	actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
		j := durableJournals
		start := j.host(func(turn *journalTurn, line string) error {
			return errors.Join(j.add.Send(turn, "sent", line), j.add.Remind(turn, line, fromNow(time.Hour), "reminded"))
		})
		k.MayFailCommits(0.3)
		testutil.Must(deploy.Func(k.Context(), start, deploy.Instances(2)))
		for i := range 6 {
			line := strconv.Itoa(i)
			j.act.RequestAsync(k.Context(), "a", line, entity.ID(line))
			if i%2 == 1 {
				_, _ = j.read.Request(k.Context(), "other", struct{}{}) // which lets it get some way
				k.Reboot()
				testutil.Must(deploy.Func(k.Context(), start, deploy.Instances(2)))
			}
			for testutil.Err(j.act.Request(k.Context(), "a", line, entity.ID(line))) != nil {
				k.Advance(time.Millisecond)
			}
		}
		k.Advance(2 * time.Hour)
		testutil.Equal(t, testutil.Must(j.read.Request(k.Context(), "sent", struct{}{})), numbered(6))
		testutil.Equal(t, testutil.Must(j.read.Request(k.Context(), "a", struct{}{})), numbered(6)+strings.Repeat(" reminded", 6))
	})
}
