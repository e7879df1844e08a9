package check

import (
	"fmt"
	"slices"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// Watchers checks that each went on, and was given only states that its item has had, in their order.
func Watchers(sights []control.Sight, lives Lives) error {
	reached := map[control.Watcher]int{} // the earliest place in its item's life that fits what it has seen
	for _, sight := range sights {
		if sight.Error != "" {
			return endedEarly(sight)
		}
		lives.begin(sight.Key)
		life := lives[sight.Key]
		from := reached[sight.Watcher]
		ahead := slices.Index(life[from:], sight.Item)
		switch {
		case ahead >= 0:
			reached[sight.Watcher] = from + ahead
		case slices.Contains(life, sight.Item):
			return fmt.Errorf("the watcher of %s on %s went back from %+v to %+v", sight.Key, sight.Node, life[from], sight.Item)
		default:
			return fmt.Errorf("the watcher of %s on %s was given %+v, which was not committed", sight.Key, sight.Node, sight.Item)
		}
	}
	return nil
}

// CaughtUp checks that the last that each of the watchers was given is its item's state.
func CaughtUp(sights []control.Sight, watchers []control.Watcher, states States) error {
	last := map[control.Watcher]control.Sight{}
	for _, sight := range sights {
		last[sight.Watcher] = sight
	}
	for _, w := range watchers {
		sight, found := last[w]
		switch {
		case !found:
			return fmt.Errorf("the watcher of %s on %s has been given nothing", w.Key, w.Node)
		case sight.Error != "":
			return endedEarly(sight)
		case sight.Item != states[w.Key]:
			return fmt.Errorf("the watcher of %s on %s has stayed at %+v, and the state is %+v", w.Key, w.Node, sight.Item, states[w.Key])
		}
	}
	return nil
}

func endedEarly(sight control.Sight) error {
	return fmt.Errorf("the watcher of %s on %s ended early: %s", sight.Key, sight.Node, sight.Error)
}
