package entity_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// A tally counts its turns, and is deleted by each fifth.
var (
	tallies  = entity.NewKind[int]("tally")
	raise    = entity.NewMethod[struct{}, struct{}](tallies, "raise")
	byParity = entity.NewIndex(tallies, "by parity", func(n int) (string, int64) { return []string{"even", "odd"}[n%2], int64(-n) })
)

// tallyCopy is kept outside the runtime, by a feed that takes each change as it comes.
type tallyCopy struct {
	t *testing.T

	mu     sync.Mutex
	states map[string]int
	latest map[string]tallyVersion
	calls  int
}

type tallyVersion struct {
	version uint64
	state   int
}

func (c *tallyCopy) apply(_ context.Context, changes []entity.Change[int]) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	if c.calls%4 == 0 {
		return errRefusal
	}
	for _, change := range changes {
		c.checkNoneIsMissed(change)
		delete(c.states, change.Key)
		if change.State != nil {
			c.states[change.Key] = *change.State
		}
	}
	return nil
}

// checkNoneIsMissed passes over repeats. A feed that is being filled may get a state again under a new version.
func (c *tallyCopy) checkNoneIsMissed(change entity.Change[int]) {
	next := tallyVersion{version: change.Version}
	if change.State != nil {
		next.state = *change.State
	}
	last, known := c.latest[change.Key]
	if next.version <= last.version {
		return
	}
	if known && next.state != last.state && next.state != (last.state+1)%5 {
		c.t.Errorf("the feed has gone from %d to %d for %q", last.state, next.state, change.Key)
	}
	c.latest[change.Key] = next
}

func hostTallies(opts ...entity.Option) startFunc {
	return func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, append(slices.Clip(opts), raise.Handle(func(t *entity.Turn[int], _ struct{}) (struct{}, error) {
			*t.State++
			if *t.State == 5 {
				t.Delete()
			}
			return struct{}{}, nil
		}))...)
	}
}

func TestIndexesFeedsAndWatchersAgreeWithTheStatesThroughCrashesAndRollBacks(t *testing.T) {
	const keys, lives = 6, 6
	t.Parallel()
	var seed uint64
	actortest.Explore(t, 25, func(t *testing.T, k *actortest.Kit) {
		seed++
		random := rand.New(rand.NewPCG(seed, 0))
		copied := &tallyCopy{t: t, states: map[string]int{}, latest: map[string]tallyVersion{}}
		both := []entity.Option{byParity.Maintain(), entity.Feed("copy", copied.apply)}
		raiseSome := func() {
			for range 20 {
				raise.RequestAsync(k.Context(), strconv.Itoa(random.IntN(keys)), struct{}{})
			}
		}
		for range lives {
			k.MayFailCommits(0)
			k.Deploy(hostTallies(both[random.IntN(2) : 1+random.IntN(2)]...))
			k.MayFailCommits(0.1)
			raiseSome()
			k.Advance(time.Duration(random.IntN(3)) * 60 * time.Millisecond)
			raiseSome()
			k.Reboot()
		}

		k.MayFailCommits(0)
		d := k.Deploy(hostTallies())
		watched := map[string]int{}
		k.Deploy(watchTallies(keys, watched))
		raiseSome()
		testutil.OK(t, deploy.Replace(k.Context(), d, func() startFunc { return hostTallies(both...) }))
		k.MayFailCommits(0.1)
		raiseSome()
		k.Settle()
		k.MayFailCommits(0)
		k.Advance(time.Minute)

		states := scanTallies(t, k.Context())
		testutil.Equal(t, fmt.Sprint(copied.states), fmt.Sprint(states))
		maps.DeleteFunc(watched, func(_ string, n int) bool { return n == 0 })
		testutil.Equal(t, fmt.Sprint(watched), fmt.Sprint(states))
		checkParities(t, k.Context(), states)
	})
}

func watchTallies(keys int, last map[string]int) startFunc {
	return func(ctx *vertigo.Context) error {
		for key := range keys {
			ctx.Spawn(func(ctx context.Context) error {
				for n, err := range tallies.Watch(ctx, strconv.Itoa(key)) {
					if err != nil {
						return err
					}
					last[strconv.Itoa(key)] = n
				}
				return nil
			})
		}
		return nil
	}
}

func scanTallies(t *testing.T, ctx context.Context) map[string]int {
	states := map[string]int{}
	for key, err := range tallies.Keys(ctx) {
		testutil.OK(t, err)
		states[key], _, err = tallies.Get(ctx, key)
		testutil.OK(t, err)
	}
	return states
}

func checkParities(t *testing.T, ctx context.Context, states map[string]int) {
	for parity, group := range []string{"even", "odd"} {
		want := slices.DeleteFunc(slices.Collect(maps.Keys(states)), func(key string) bool { return states[key]%2 != parity })
		slices.SortFunc(want, func(a, b string) int { return cmp.Or(states[b]-states[a], cmp.Compare(a, b)) })
		var got []string
		for entry, err := range byParity.List(ctx, group) {
			testutil.OK(t, err)
			got = append(got, entry.Key)
		}
		testutil.Are(t, got, want...)
	}
}
