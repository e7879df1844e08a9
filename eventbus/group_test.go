package eventbus_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type groupMember struct{ got *testutil.List[int] }

func (m groupMember) Start(ctx *vertigo.Context) error {
	return testutil.Err(numbers.Consume(ctx, func(e eventbus.Event[int]) { m.got.Add(e.Body()) }, eventbus.Group("billing")))
}

func TestFourInstancesInAGroupTakeEachEventOnceThroughAReplacement(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var grouped, alone testutil.List[int]
		build := func() groupMember { return groupMember{&grouped} }
		d := testutil.Must(deploy.Verticle(r.Ctx, build, deploy.Instances(4)))
		testutil.Must(numbers.Consume(r.Ctx, func(e eventbus.Event[int]) { alone.Add(e.Body()) }))
		go func() {
			for range 10 {
				testutil.Is(t, deploy.Replace(r.Ctx, d, build), nil)
			}
		}()
		for i := range 5000 {
			testutil.OK(t, numbers.Publish(r.Ctx, i))
		}
		synctest.Wait()
		testutil.Are(t, slices.Sorted(slices.Values(grouped.All())), testutil.Count(5000)...)
		testutil.Are(t, alone.All(), testutil.Count(5000)...)
	})
}

func TestAGroupPassesOverAFullMemberAndSaysWhenAllAre(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var got testutil.List[int]
		var members []*eventbus.Consumer
		for _, room := range []int{1, 3} {
			c := testutil.Must(numbers.Consume(r.Ctx, func(e eventbus.Event[int]) { got.Add(e.Body()) }, eventbus.Group("g"), eventbus.Capacity(room)))
			c.Pause()
			members = append(members, c)
		}
		for i := range 4 {
			testutil.OK(t, numbers.Publish(r.Ctx, i))
		}
		testutil.Is(t, numbers.Publish(r.Ctx, 4), eventbus.ErrFull)
		for _, c := range members {
			c.Resume()
		}
		synctest.Wait()
		testutil.Are(t, slices.Sorted(slices.Values(got.All())), 0, 1, 2, 3)
		testutil.Equal(t, r.Dead.Len(), 1)
	})
}

func TestAGroupsNameIsChecked(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for _, name := range []string{"", strings.Repeat("x", 257)} {
			testutil.Says(t, testutil.Err(numbers.Consume(r.Ctx, func(eventbus.Event[int]) {}, eventbus.Group(name))), "256")
		}
	})
}
