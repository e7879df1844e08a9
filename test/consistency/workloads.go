package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/vertigo/vertigo/test/consistency/chores"
	"github.com/vertigo/vertigo/test/consistency/control"
)

const (
	// callsPerRound is how many calls a workload makes before it takes new keys. The memory that Porcupine needs
	// grows with the square of a key's calls.
	callsPerRound = 5000
	walletCount   = 8
	// callsPerRun is how many calls of workflows there are for each new key.
	callsPerRun = 10
)

var workloads = [...]struct {
	name string
	next func(*client) control.Call
}{
	{"counters", func(c *client) control.Call {
		return control.Call{Action: pick(c.Rand, control.Add, control.Add, control.Read, control.Get), Key: c.key("plain", 6)}
	}},
	// These have no call of unknown outcome, behind which one that counted twice could hide.
	{"counters with IDs", func(c *client) control.Call {
		action := pick(c.Rand, control.Add, control.Add, control.Read)
		return control.Call{Action: action, Key: c.key("once", 6), Once: action == control.Add}
	}},
	{"transfers", func(c *client) control.Call {
		return control.Call{Action: control.Transfer, Key: c.wallet(), To: c.wallet(), N: 1 + c.Int64N(1000), Once: true}
	}},
	{"sends", func(c *client) control.Call {
		return control.Call{Action: control.Note, Key: c.wallet(), Once: true}
	}},
	{"reminders", func(c *client) control.Call {
		return control.Call{Action: control.Remind, Key: c.wallet(), N: c.Int64N(2000), Once: true}
	}},
	{"chores", func(c *client) control.Call {
		return control.Call{Action: control.Order, Order: chores.RandomOrder(c.Rand), Once: true}
	}},
	// Any node may make any call about one of the last few keys, whether that has a run yet or not.
	{"workflows", func(c *client) control.Call {
		action := pick(c.Rand, control.StartRun, control.StartRun, control.StartRun, control.SignalRun, control.AwaitRun)
		if c.IntN(32) == 0 {
			action = control.CancelRun
		}
		newest := c.made / callsPerRun
		if action != control.StartRun {
			newest -= c.Int64N(6)
		}
		return control.Call{Action: action, Key: fmt.Sprint("run-", max(newest, 0)), Once: action == control.StartRun && c.IntN(4) > 0}
	}},
	{"items", nextItemCall},
	{"maps", func(c *client) control.Call {
		return control.Call{Key: c.key("entry", 2), Action: pick(c.Rand,
			control.MapGet, control.MapGet, control.MapPut, control.MapPutIfAbsent, control.MapUpdate, control.MapUpdate, control.MapDelete)}
	}},
	{"shared counters", func(c *client) control.Call {
		key := c.key("count", 2)
		return control.Call{Action: pick(c.Rand, control.CounterAdd, control.CounterGet, control.CounterSwap), Key: key, N: c.seen[key]}
	}},
	{"locks", func(c *client) control.Call {
		return control.Call{Action: control.Lock, Key: c.key("lock", 2)}
	}},
	{"blockers", func(c *client) control.Call {
		return control.Call{Action: control.Block, N: 1 + c.Int64N(longestBlock)}
	}},
	{"bystanders", func(*client) control.Call {
		return control.Call{Action: control.Greet}
	}},
	// These have IDs too, so a try often comes while the turn of the last one is still blocked.
	{"blocking turns", func(c *client) control.Call {
		action := pick(c.Rand, control.BlockingAdd, control.BlockingAdd, control.BlockingAdd, control.BlockingRead)
		return control.Call{Action: action, Key: c.key("tally", 4), N: 1 + c.Int64N(longestBlock), Once: action == control.BlockingAdd}
	}},
}

// client chooses one goroutine's calls.
type client struct {
	*rand.Rand
	made int64            // calls of its workload, by all clients
	seen map[string]int64 // the last value of each shared counter
}

func (c *client) key(prefix string, count int) string {
	return fmt.Sprintf("%s-%d-%d", prefix, c.made/callsPerRound, c.IntN(count))
}

func (c *client) wallet() string { return walletKey(c.IntN(walletCount)) }

func walletKey(i int) string { return fmt.Sprint("wallet-", i) }

func (c *client) note(call control.Call, a control.Answer) {
	if a.Outcome == control.Done && (call.Action == control.CounterAdd || call.Action == control.CounterGet) {
		c.seen[call.Key] = a.Value
	}
}

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }
