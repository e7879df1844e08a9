package codec

import (
	"slices"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
)

// slide is a change that drops elements at one end of a list and adds others at the other. It is the run of elements
// that have stayed, and is zero for any other change.
type slide struct{ from, to, length int }

func (s slide) keeps(old int) bool { return old >= s.from && old < s.from+s.length }

func (p *pairing) findSlide() slide {
	old, next := len(p.before), len(p.after)
	toFront, toBack := overlap(p.before, p.after), overlap(p.after, p.before)
	s := slide{from: old - toFront, length: toFront}
	if toBack > toFront {
		s = slide{to: next - toBack, length: toBack}
	}
	if toFront == toBack || s.length == old || s.length == next {
		return slide{}
	}
	// In a run of equal elements, to slide looks the same as to edit the one at the end.
	inPlace := p.before[:s.length]
	if s.to > 0 {
		inPlace = p.before[old-s.length:]
	}
	if slices.Equal(inPlace, p.after[s.to:][:s.length]) {
		return slide{}
	}
	for i, id := range p.before {
		if !s.keeps(i) && len(p.is[id]) >= len(p.was[id]) { // it may only have moved
			return slide{}
		}
	}
	return s
}

// overlap returns the length of the longest end of a with which b starts, by the method of Knuth, Morris and Pratt.
func overlap(a, b []int) int {
	joined := slices.Concat(b, []int{-1}, a)
	border := make([]int, len(joined))
	for i := 1; i < len(joined); i++ {
		k := border[i-1]
		for k > 0 && joined[i] != joined[k] {
			k = border[k-1]
		}
		if joined[i] == joined[k] {
			k++
		}
		border[i] = k
	}
	return border[len(joined)-1]
}

// triesPerValue bounds the search in mayBeEdited, so that its time is linear in the size of the list.
const triesPerValue = 32

// likeness tells a slide from an element's being edited and moved to the other end, as in a list of what was last used.
// Whatever identifies that element is among the values that it shares with the new ones, and no other element has it.
type likeness struct {
	added  map[member]bool
	stayed map[member][]int // the elements that have each of those, in order
	tries  int              // that are left
}

func newLikeness(stayed, added []*jsontree.Value) *likeness {
	l := &likeness{added: map[member]bool{}, stayed: map[member][]int{}}
	for _, element := range added {
		eachScalar("", element, func(value member) { l.added[value] = true })
	}
	for i, element := range stayed {
		eachScalar("", element, func(value member) {
			l.tries += triesPerValue
			if l.added[value] {
				l.stayed[value] = append(l.stayed[value], i)
			}
		})
	}
	return l
}

// mayBeEdited reports whether a dropped element shares values with the new ones, and none that stayed has all of those.
func (l *likeness) mayBeEdited(dropped *jsontree.Value) bool {
	var shared []member
	eachScalar("", dropped, func(value member) {
		l.tries += triesPerValue
		if l.added[value] {
			shared = append(shared, value)
		}
	})
	if len(shared) == 0 {
		return false
	}
	rarest := l.stayed[slices.MinFunc(shared, func(a, b member) int { return len(l.stayed[a]) - len(l.stayed[b]) })]
	for _, i := range rarest {
		l.tries -= len(shared)
		if l.tries < 0 {
			break
		}
		if !slices.ContainsFunc(shared, func(value member) bool { return !l.has(i, value) }) {
			return false
		}
	}
	return true
}

func (l *likeness) has(element int, value member) bool {
	_, found := slices.BinarySearch(l.stayed[value], element)
	return found
}

// eachScalar visits those in v, each under the name of the nearest member.
func eachScalar(name string, v *jsontree.Value, visit func(member)) {
	if !v.IsObject() && !v.IsList() {
		visit(member{name, v.Text})
	}
	for _, part := range v.Parts {
		if v.IsObject() {
			name = part.Name
		}
		eachScalar(name, part, visit)
	}
}
