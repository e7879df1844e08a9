package entity_test

import (
	"fmt"
	"io/fs"
	"testing"
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestADeliveryIsTriedAgainWhateverErrorItsHandlerReturns(t *testing.T) {
	for name, cause := range map[string]error{"nil pointer": (*fs.PathError)(nil), "nil failure": fmt.Errorf("%w", (*eventbus.Failure)(nil))} {
		t.Run(name, func(t *testing.T) {
			eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
				deliver(func(turn *journalTurn, _ string) error {
					if turn.Attempt() == 1 {
						return cause
					}
					return nil
				})
				testutil.Equal(t, f.onlyStuck().Parked, false)
				time.Sleep(time.Second)
				testutil.Has(t, testutil.Must(f.read.Request(f.Ctx, "a", struct{}{})), "stuck", "later")
			})
		})
	}
}
