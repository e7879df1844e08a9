package cputime

import (
	"testing"
	"time"
)

func TestWorkUsesTime(t *testing.T) {
	for before, limit := Used(), time.Now().Add(time.Minute); Used() <= before; {
		if time.Now().After(limit) {
			t.Fatal("a minute's work used no time")
		}
	}
}
