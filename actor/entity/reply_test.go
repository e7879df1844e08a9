package entity_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestTheUnmarshallerOfAReplyCannotHarmTheCommitter(t *testing.T) {
	eachMischief(t, func(t *testing.T, f *fixture, mischief func()) {
		get, reply := entity.NewMethod[string, hooked](f.kind, "get"), hookedAt(t, "unmarshal", mischief)
		f.serve(nil, get.Handle(func(turn *journalTurn, line string) (hooked, error) { return reply, testutil.Err(addLine(turn, line)) }))
		_, err := get.RequestAsync(f.Ctx, "a", "x").Await(testutil.Within(t, f.Ctx, time.Minute))
		testutil.Equal(t, err == nil, strings.HasSuffix(t.Name(), "call_back_in"))
		testutil.Equal(t, errors.Is(err, context.DeadlineExceeded), false)
	})
}
