package handover

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 0, "how many seeds each test runs; by default a few, or one with -seed")
)

// verb is what a step does to a node.
type verb string

const (
	join        verb = "join" // it starts if need be, and hosts the kind
	leave       verb = "leave"
	shutDown    verb = "close"
	kill        verb = "kill"
	freeze      verb = "freeze"
	cutLink     verb = "cut-link"
	cutPair     verb = "cut-pair" // from the next node
	cutStore    verb = "cut-store"
	failCommits verb = "fail-commits"
	heal        verb = "heal"
)

var (
	graceful = []verb{join, join, leave, shutDown}
	anyVerb  = append([]verb{kill, freeze, cutLink, cutPair, cutStore, failCommits, heal, heal, join}, graceful...)
)

type step struct {
	verb verb
	node int
	then time.Duration // until the next step
}

func (s step) String() string { return fmt.Sprintf("%s %d, %v;", s.verb, s.node, s.then) }

// script begins with three hosts. After it, and still under load, every fault is healed and every node joins.
type script []step

func (s script) isGraceful() bool {
	return !slices.ContainsFunc(s, func(s step) bool { return !slices.Contains(graceful, s.verb) })
}

const (
	moment   = 3 * time.Millisecond // less than a hand-over takes
	brief    = 500 * time.Millisecond
	takeOver = 8 * time.Second // more than a lease outlasts its holder's silence
)

func TestScripted(t *testing.T) {
	for name, s := range map[string]script{
		"leave":            {{leave, 0, brief}},
		"close":            {{shutDown, 0, brief}},
		"two leave":        {{leave, 0, moment}, {shutDown, 1, brief}},
		"leave and return": {{leave, 0, moment}, {join, 0, brief}},
		"kill":             {{kill, 0, brief}},
		"kill the giver":   {{leave, 0, moment}, {kill, 0, brief}},
		"kill the taker":   {{leave, 0, moment}, {kill, 1, brief}},
		"kill all":         {{kill, 0, 0}, {kill, 1, 0}, {kill, 2, brief}},
		"freeze":           {{freeze, 0, takeOver}},
		"cut link":         {{cutLink, 0, 2 * time.Second}},
		"cut pair":         {{cutPair, 0, moment}, {leave, 0, 4 * time.Second}},
		"cut store":        {{cutStore, 0, takeOver}},
		"fail commits":     {{failCommits, 0, 0}, {failCommits, 1, brief}, {leave, 0, 2 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) { eachSeed(t, 1, func(*rand.Rand) script { return s }) })
	}
}

func TestRandomGraceful(t *testing.T) {
	eachSeed(t, 3, func(dice *rand.Rand) script {
		return randomScript(dice, graceful, nodeCount-1, moment, 10*moment, brief) // the last node stays, to host
	})
}

func TestRandomFaults(t *testing.T) {
	eachSeed(t, 8, func(dice *rand.Rand) script {
		return randomScript(dice, anyVerb, nodeCount, moment, 10*moment, brief, takeOver)
	})
}

func randomScript(dice *rand.Rand, verbs []verb, nodes int, pauses ...time.Duration) (s script) {
	for range 10 {
		s = append(s, step{pick(dice, verbs), dice.IntN(nodes), upTo(dice, pick(dice, pauses))})
	}
	return s
}

func eachSeed(t *testing.T, count uint64, write func(*rand.Rand) script) {
	if *seedCount > 0 {
		count = *seedCount
	} else if *firstSeed != 1 {
		count = 1
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { run(t, seed, write(rand.New(rand.NewPCG(seed, 0)))) })
	}
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

func upTo(dice *rand.Rand, limit time.Duration) time.Duration {
	return 1 + time.Duration(dice.Int64N(int64(limit)))
}
