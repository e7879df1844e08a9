package codec_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type (
	visit struct {
		User, Page string
		At         int
	}
	starredVisit struct {
		User, Page string
		At, Stars  int
	}
	visits[V any] struct{ Recent, Past []V }
)

// afterChange returns what the newer version finds once the older one has changed its list.
func afterChange(list []starredVisit, edit func(*visits[visit])) ([]starredVisit, error) {
	stored := testutil.Must(json.Marshal(visits[starredVisit]{Recent: list}))
	changed, err := change[visits[visit], visits[starredVisit]](string(stored), edit)
	if err != nil {
		return nil, err
	}
	var found visits[starredVisit]
	err = json.Unmarshal([]byte(changed), &found)
	return found.Recent, err
}

// To drop the first element and append another looks the same as to edit the first and sort, so both are refused.
func TestAnElementThatMayHaveBeenEditedIsRefused(t *testing.T) {
	list := []starredVisit{{"ada", "home", 1, 10}, {"bob", "home", 2, 20}, {"ada", "shop", 3, 30}}
	a, b, c := visit{"ada", "home", 1}, visit{"bob", "home", 2}, visit{"ada", "shop", 3}
	x, y := visit{"eve", "home", 4}, visit{"ada", "help", 5}
	for name, test := range map[string]struct {
		next  visits[visit]
		stars []int // nil for a refusal
	}{
		"slide":               {visits[visit]{Recent: []visit{b, c, x}}, nil},
		"same user":           {visits[visit]{Recent: []visit{b, c, y}}, nil},
		"drop two":            {visits[visit]{Recent: []visit{c}}, []int{30}},
		"newest first":        {visits[visit]{Recent: []visit{x, a, b}}, nil},
		"reorder and add":     {visits[visit]{Recent: []visit{c, x, a, b}}, []int{30, 0, 10, 20}},
		"edit and move":       {visits[visit]{Recent: []visit{b, c, {"ada", "home", 4}}}, nil},
		"replace the first":   {visits[visit]{Recent: []visit{x, b, c}}, nil},
		"replace the last":    {visits[visit]{Recent: []visit{a, b, x}}, nil},
		"replace all":         {visits[visit]{Recent: []visit{x}}, nil},
		"drop in the middle":  {visits[visit]{Recent: []visit{a, c, x}}, nil},
		"slide into the past": {visits[visit]{Recent: []visit{b, c, x}, Past: []visit{a}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := afterChange(list, func(v *visits[visit]) { *v = test.next })
			if test.stars == nil {
				testutil.Says(t, err, `".Recent[].Stars"`, "run the version that has it")
				return
			}
			testutil.OK(t, err)
			var stars []int
			for _, v := range got {
				stars = append(stars, v.Stars)
			}
			testutil.Are(t, stars, test.stars...)
		})
	}
}

func TestEqualElementsAreNotMixedUp(t *testing.T) {
	list := []starredVisit{{At: 1, Stars: 10}, {At: 2, Stars: 20}, {At: 1, Stars: 30}, {At: 3, Stars: 40}}
	testutil.Says(t, testutil.Err(afterChange(list, func(v *visits[visit]) { slices.Reverse(v.Recent) })), "Stars")
	again := func(at int) func(*visits[visit]) {
		return func(v *visits[visit]) { v.Recent = append(v.Recent[1:], visit{At: at}) }
	}
	testutil.Says(t, testutil.Err(afterChange(list, again(1))), "Stars") // or has the first been moved?
	testutil.Says(t, testutil.Err(afterChange(list, again(2))), "Stars")
}

// Each short list of three values gets each single change. An element that comes or is edited has a fourth value.
func TestAChangeToAListIsKeptExactlyOrRefused(t *testing.T) {
	lists := [][]starredVisit{nil}
	for i := 0; len(lists[i]) < 5; i++ {
		for at := 1; at <= 3; at++ {
			lists = append(lists, append(slices.Clone(lists[i]), starredVisit{At: at, Stars: len(lists[i]) + 1}))
		}
	}
	fresh := []starredVisit{{At: 4}}
	for _, list := range lists[1:] {
		hasEqualNeighbours := len(slices.CompactFunc(slices.Clone(list), func(a, b starredVisit) bool { return a.At == b.At })) < len(list)
		try := func(want []starredVisit, mayRefuse bool) {
			got, err := afterChange(list, func(v *visits[visit]) {
				v.Recent = nil
				for _, element := range want {
					v.Recent = append(v.Recent, visit{At: element.At})
				}
			})
			if err == nil && !slices.Equal(got, want) || err != nil && !mayRefuse {
				t.Errorf("%v became %v, %v; want %v", list, got, err, want)
			}
		}
		try(slices.Concat(list[1:], fresh), true)
		try(slices.Concat(fresh, list[:len(list)-1]), true)
		for i := range list {
			try(slices.Concat(list[:i], fresh, list[i:]), false)
			try(slices.Concat(list[:i], list[i+1:]), hasEqualNeighbours)
			edited := slices.Clone(list)
			edited[i].At = 4
			try(edited, true)
		}
	}
}
