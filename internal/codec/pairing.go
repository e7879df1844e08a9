package codec

import (
	"slices"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
)

// What has become of an old element, if not an index in the new list.
const (
	gone   = -1
	unsure = -2
)

// pairing finds the elements of a list again after a change. Equal elements have one number, and only order tells them apart.
type pairing struct {
	before, after []int   // each element's number
	was, is       [][]int // by number, the indexes that have it
}

func newPairing(before, after []*jsontree.Value) *pairing {
	numbers := map[string]int{}
	number := func(list []*jsontree.Value) (numbered []int, indexes [][]int) {
		indexes = make([][]int, len(before)+len(after))
		for i, element := range list {
			id, ok := numbers[element.Text]
			if !ok {
				id = len(numbers)
				numbers[element.Text] = id
			}
			numbered = append(numbered, id)
			indexes[id] = append(indexes[id], i)
		}
		return numbered, indexes
	}
	p := new(pairing)
	p.before, p.was = number(before)
	p.after, p.is = number(after)
	return p
}

// places returns what has become of each old element. whole has those with their added fields.
func (p *pairing) places(whole []*jsontree.Value) []int {
	places := p.byOrder()
	for id, was := range p.was {
		is := p.is[id]
		isSettled := !slices.ContainsFunc(was, func(i int) bool { return places[i] == unsure })
		areAlike := !slices.ContainsFunc(was, func(i int) bool { return whole[i].Text != whole[was[0]].Text })
		isMoot := len(is) == 0 || areAlike && len(is) <= len(was) // any pairing gives the same list
		if !isMoot || isSettled && len(is) != len(was) && len(is) > 0 {
			continue
		}
		for k, i := range was {
			places[i] = gone
			if k < len(is) {
				places[i] = is[k]
			}
		}
	}
	return places
}

// byOrder is places for a change that has left the elements in their order, if there is one way in which it can have.
func (p *pairing) byOrder() []int {
	places := slices.Repeat([]int{unsure}, len(p.before))
	if len(p.after) >= len(p.before) && slices.Equal(p.before, p.after[:len(p.before)]) { // appended
		for i := range places {
			places[i] = i
		}
		return places
	}
	old, next := common(p.before, p.is), common(p.after, p.was)
	if len(old) <= len(next) {
		placeAmongMore(places, old, next)
	} else {
		placeAmongFewer(places, old, next)
	}
	return places
}

func placeAmongMore(places []int, old, next []element) {
	for k, index := range embed(old, next) {
		places[old[k].index] = index
	}
}

func placeAmongFewer(places []int, old, next []element) {
	found := embed(next, old)
	if found == nil {
		return
	}
	isOpen := map[int]bool{} // by number
	for k, index := range found {
		if index == unsure {
			isOpen[next[k].id] = true
		} else {
			places[index] = next[k].index
		}
	}
	for _, e := range old {
		if places[e.index] == unsure && !isOpen[e.id] {
			places[e.index] = gone
		}
	}
}

type element struct{ index, id int }

// common returns the elements that the other list has too.
func common(list []int, inOther [][]int) (both []element) {
	for i, id := range list {
		if len(inOther[id]) > 0 {
			both = append(both, element{i, id})
		}
	}
	return both
}

// embed finds few in many, in order, and returns the index that each has there, or unsure if it could have several.
// It returns nil if they are not all there.
func embed(few, many []element) []int {
	found := make([]int, 0, len(few))
	for _, e := range many {
		if len(found) < len(few) && few[len(found)].id == e.id {
			found = append(found, e.index)
		}
	}
	if len(found) < len(few) {
		return nil
	}
	k := len(few) - 1
	for _, e := range slices.Backward(many) {
		if k < 0 || few[k].id != e.id {
			continue
		}
		if found[k] != e.index {
			found[k] = unsure
		}
		k--
	}
	return found
}
