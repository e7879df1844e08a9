package programs

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
)

const defaultSeeds = 60

var (
	firstSeed = flag.Uint64("seed", 0, "the first program's seed; by default 1")
	seedCount = flag.Uint64("seeds", 0, "how many programs to run; by default a few, or one with -seed")
)

var hostKinds = []struct {
	name    string
	options []deploy.Option
}{
	{"plain", nil},
	{"serial", []deploy.Option{deploy.Serial()}},
	{"multi-threaded", []deploy.Option{deploy.MultiThreadedWorker()}},
}

func TestFaultsChangeNoResult(t *testing.T) {
	count := *seedCount
	switch {
	case count > 0:
	case *firstSeed > 0:
		count = 1
	default:
		count = defaultSeeds
	}
	for i := range count {
		seed := max(*firstSeed, 1) + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { testProgram(t, seed) })
	}
}

func testProgram(t *testing.T, seed uint64) {
	p := generate(seed)
	defer func() {
		if t.Failed() {
			t.Logf("to run this program again, give -seed %d\n%v", seed, p)
		}
	}()
	var calm *world
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		calm = newWorld(t)
		d := &driver{world: calm, kit: k, program: p, random: rand.New(rand.NewPCG(seed, 1))}
		d.run()
	})
	for i, kind := range hostKinds {
		schedule := seed*uint64(len(hostKinds)) + uint64(i)
		t.Run(kind.name, func(t *testing.T) {
			t.Setenv("VERTIGO_SEED", fmt.Sprint(schedule)) // or every program would meet the same one
			actortest.Explore(t, 1, func(t *testing.T, k *actortest.Kit) {
				k.ExpectDeadLetters() // requests that a host had when it crashed
				d := &driver{world: newWorld(t), kit: k, program: p, random: rand.New(rand.NewPCG(schedule, 2)), options: kind.options, hasFaults: true}
				d.run()
				d.compare(calm, p.cancels == early)
			})
		})
	}
}
