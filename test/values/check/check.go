// Package check tries values of the types that it is given, in entities and shared maps, and judges what comes back.
package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
)

// Case is a type whose values must read back equal, or be refused.
type Case struct {
	Type         Type
	Name, Source string
	// Doubtful allows the type or any value to be refused, for a field named Odd if it has one.
	Doubtful bool
}

// Pair is a type in two releases. The new one has more fields, or else has renamed one.
type Pair struct {
	Old, New     Type
	Name, Source string
	Renamed      bool
}

// Main runs the two properties as tests, and exits. It takes the flags of a test binary.
func Main(seed uint64, cases []Case, pairs []Pair) {
	testing.Main(regexp.MatchString, []testing.InternalTest{
		{Name: "ValuesReadBackOrAreRefused", F: func(t *testing.T) { roundTrips(&suite{t, seed, map[string]int{}}, cases) }},
		{Name: "FieldsSurviveARollBack", F: func(t *testing.T) { rollBacks(&suite{t, seed, map[string]int{}}, pairs) }},
	}, nil, nil)
}

// suite is one property's test, and how often each outcome has occurred.
type suite struct {
	t        *testing.T
	seed     uint64
	outcomes map[string]int
}

// run runs a subtest with a store of its own, in virtual time.
func (s *suite) run(name, role, source string, test func(*world)) {
	s.t.Run(name+"/"+role, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, s.seed, name, source)
			w.count = func(outcome string) { s.outcomes[role+": "+outcome]++ }
			test(w)
		})
	})
}

// require fails unless each outcome has occurred, since a property holds trivially of code that refuses everything.
func (s *suite) require(role string, outcomes ...string) {
	for _, outcome := range outcomes {
		if s.outcomes[role+": "+outcome] == 0 {
			s.t.Errorf("%s: the outcome %q never occurred", role, outcome)
		}
	}
}

func (s *suite) report() {
	for _, outcome := range slices.Sorted(maps.Keys(s.outcomes)) {
		fmt.Printf("%6d %s\n", s.outcomes[outcome], outcome)
	}
}
