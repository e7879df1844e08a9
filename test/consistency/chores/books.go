package chores

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/vertigo/vertigo/eventbus"
)

// Books are the sums of what the entities have counted, and of their stuck deliveries. They are not of one instant.
type Books struct {
	Ordered, Done map[Sort]int64
	Parked        map[Sort]int64 // by method, which has the name of its sort if it is meant to be parked
	Retrying      int64
	OutOfOrder    int64 // sends that were not their sender's next
	Early         int64 // reminders that came before their time
}

// ReadBooks asks every key.
func ReadBooks(ctx context.Context, opts ...eventbus.SendOption) (Books, error) {
	b := Books{Ordered: map[Sort]int64{}, Done: map[Sort]int64{}, Parked: map[Sort]int64{}}
	for role, keys := range map[string]int{"sender": senders, "hot": hotKeys, "slow": slowKeys} {
		for i := range keys {
			s, err := look.Request(ctx, key(role, i), none{}, opts...)
			if err != nil {
				return Books{}, err
			}
			b.add(s)
		}
	}
	for d, err := range sheets.Stuck(ctx) {
		switch {
		case err != nil:
			return Books{}, err
		case d.Parked:
			b.Parked[Sort(d.Method)]++
		default:
			b.Retrying++
		}
	}
	return b, nil
}

func (b *Books) add(s sheet) {
	for sort, n := range s.Ordered {
		b.Ordered[sort] += n
	}
	for sort, n := range s.Done {
		b.Done[sort] += n
	}
	b.OutOfOrder += s.OutOfOrder
	b.Early += s.Early
}

// Waiting returns about how many chores are neither done nor parked.
func (b Books) Waiting() (n int64) {
	for sort, ordered := range b.Ordered {
		n += ordered - b.Done[sort] - b.Parked[sort]
	}
	return n
}

// Check fails unless each chore that was ordered has been done once and in order, or is parked if it cannot be done.
func (b Books) Check(ordered map[Sort]int64) error {
	done := map[Sort]int64{}
	parked := map[Sort]int64{}
	for sort, n := range ordered {
		if sort == Doomed || sort == Fatal {
			parked[sort] = n
		} else {
			done[sort] = n
		}
	}
	var faults []error
	expect := func(holds bool, format string, args ...any) {
		if !holds {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	expect(maps.Equal(b.Ordered, ordered), "orders did not count once: %v for %v", b.Ordered, ordered)
	expect(maps.Equal(b.Done, done), "chores were not done once: %v for %v", b.Done, done)
	expect(maps.Equal(b.Parked, parked), "the wrong chores are parked: %v for %v", b.Parked, parked)
	expect(b.Retrying == 0, "%d chores are still being tried", b.Retrying)
	expect(b.OutOfOrder == 0, "%d chores came out of order", b.OutOfOrder)
	expect(b.Early == 0, "%d reminders came early", b.Early)
	return errors.Join(faults...)
}
