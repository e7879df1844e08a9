package inspect

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"
)

// trouble is why a row needs a look. A greater one comes first.
type trouble uint8

const (
	fine     trouble = iota
	changing         // starting or stopping
	restarted
	losing   // it has had dead letters within the last minute
	refusing // it has had refusals within the last minute
	panicked // it has had panics within the last minute
	restarting
	failed
	stuck
)

func (t trouble) MarshalJSON() ([]byte, error) {
	return json.Marshal([...]string{"", "changing", "restarted", "dead letters", "refusing", "panicked", "restarting", "failed", "stuck"}[t])
}

// busier orders by backlog and then by rate. It compares only their numbers of digits, and takes a short backlog for
// none, so that rows keep their places while they are read.
func busier(backlogA, backlogB int, rateA, rateB float64) int {
	digits := func(n float64) int {
		if n <= 0 {
			return 0
		}
		return 1 + int(math.Log10(max(n, 1)))
	}
	waiting := func(backlog int, rate float64) int {
		if float64(backlog) < rate { // under a second's work
			return 0
		}
		return digits(float64(backlog))
	}
	return cmp.Or(cmp.Compare(waiting(backlogB, rateB), waiting(backlogA, rateA)), cmp.Compare(digits(rateB), digits(rateA)))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// byName puts "tenant-2" before "tenant-10".
func byName(a, b string) int {
	const digits = "0123456789"
	stemA, stemB := strings.TrimRight(a, digits), strings.TrimRight(b, digits)
	return cmp.Or(strings.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
