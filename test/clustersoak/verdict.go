package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// findings has the rules that were broken, by their description.
type findings struct{ rules map[string]finding }

type finding struct {
	count    int
	examples []string
}

func (f *findings) add(rule, format string, args ...any) {
	if f.rules == nil {
		f.rules = map[string]finding{}
	}
	found := f.rules[rule]
	found.count++
	if found.count <= 3 {
		found.examples = append(slices.Clip(found.examples), fmt.Sprintf(format, args...))
	}
	f.rules[rule] = found
}

func (f findings) clone() findings { return findings{maps.Clone(f.rules)} }

func (f findings) err() error {
	var all []error
	for _, rule := range slices.Sorted(maps.Keys(f.rules)) {
		all = append(all, fmt.Errorf("  %s (%d), such as %q", rule, f.rules[rule].count, f.rules[rule].examples))
	}
	return errors.Join(all...)
}

// verdict is the outcome of a stretch.
type verdict struct {
	findings
	unbalanced                            bool // a record or a count that is yet to come could change it
	handled, dead, refused, lost, excused int
	counted                               uint64
}

func (v verdict) String() string {
	result := "ok"
	if len(v.rules) > 0 {
		result = "FAILED"
	}
	return fmt.Sprintf("%s: %d handled, %d dead letters, %d refused, %d lost, %d counted, %d died with their sender",
		result, v.handled, v.dead, v.refused, v.lost, v.counted, v.excused)
}
