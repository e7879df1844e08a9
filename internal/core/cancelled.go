package core

import (
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/executor"
)

const maxCancelledNamed = 16

// FuncName names a function for people.
func FuncName(fn any) string { return runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name() }

// logCancelled names the work that a stop is about to cancel, which has no caller left to tell.
func (c *Context) logCancelled() {
	if x := c.extras.Load(); x != nil {
		c.logCounts(x.pending.Names())
	}
	if suspended, _ := c.owner.Suspended(); suspended == 0 {
		return
	}
	c.Control(func() { // ahead of the wake-ups that the cancellation is about to queue
		counts := map[string]int{}
		for f := range c.owner.SuspendedTasks {
			counts[describeTask(f)]++
		}
		c.logCounts(counts)
	})
}

func describeTask(f *executor.Fiber) string {
	who, body, _ := f.Task()
	if f.Name != nil {
		return f.Name.String()
	} else if _, posted := who.(*postHandler); posted {
		return "the task " + FuncName(body)
	} else if named, ok := who.(fmt.Stringer); ok {
		return named.String()
	}
	return "a task"
}

func (c *Context) logCounts(counts map[string]int) {
	if len(counts) == 0 {
		return
	}
	total := 0
	var names []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		total += counts[name]
		if len(names) < maxCancelledNamed {
			names = append(names, fmt.Sprintf("%s (%d)", name, counts[name]))
		}
	}
	c.Logger().Warn("the stop cancelled unfinished work", "count", total, "work", strings.Join(names, "; "))
}
