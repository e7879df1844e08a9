package codec_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The two versions of a type, which differ in each field named New.
type (
	oldItem struct{ N int }
	newItem struct {
		N   int
		New *int
	}
	order[Item any] struct {
		Total  int
		One    Item            `json:",omitzero"`
		Other  *Item           `json:",omitempty"`
		List   []Item          `json:",omitempty"`
		ByName map[string]Item `json:",omitempty"`
		Next   *order[Item]    `json:",omitempty"`
	}
	oldOrder = order[oldItem]
	newOrder = order[newItem]
)

func historyOf(types ...*codec.Type) codec.History {
	return func(fresh bool) (shapes []*storev1.Shape, _ error) {
		if !fresh {
			return nil, nil
		}
		for _, t := range types {
			shapes = append(shapes, t.Shape())
		}
		return shapes, nil
	}
}

// change has Old read and change what New wrote, and returns what is stored then.
func change[Old, New any](stored string, edit func(*Old)) (string, error) {
	c := codec.For[Old]()
	var v Old
	added, err := c.DecodeStored(codec.JSON, []byte(stored), &v, historyOf(c.Type, codec.For[New]().Type))
	if err != nil {
		return "", err
	}
	edit(&v)
	data, _, err := c.Keep(added, testutil.Must(c.Encode(&v)))
	return string(data), err
}

func TestAnAddedFieldIsKeptThroughAChange(t *testing.T) {
	const refusal = "cannot be kept"
	const list = `{"Total":0,"List":[{"N":1,"New":0},{"N":2,"New":null},{"N":3,"New":7}]}`
	const byName = `{"Total":0,"ByName":{"a":{"N":1,"New":5},"b":{"N":2,"New":6}}}`
	for name, test := range map[string]struct {
		stored string
		edit   func(*oldOrder)
		want   string
	}{
		"elsewhere":    {list, func(o *oldOrder) { o.Total++ }, `{"Total":1,"List":[{"N":1,"New":0},{"N":2},{"N":3,"New":7}]}`},
		"append":       {list, func(o *oldOrder) { o.List = append(o.List, oldItem{1}) }, `[{"N":1,"New":0},{"N":2},{"N":3,"New":7},{"N":1}]`},
		"reorder":      {list, func(o *oldOrder) { slices.Reverse(o.List) }, `[{"N":3,"New":7},{"N":2},{"N":1,"New":0}]`},
		"remove":       {list, func(o *oldOrder) { o.List = o.List[1:] }, `"List":[{"N":2},{"N":3,"New":7}]`},
		"edit another": {list, func(o *oldOrder) { o.List[1].N = 9 }, `[{"N":1,"New":0},{"N":9},{"N":3,"New":7}]`},
		"edit it":      {list, func(o *oldOrder) { o.List[0].N = 9 }, refusal},
		"move it out":  {list, func(o *oldOrder) { o.One, o.List = o.List[0], o.List[1:] }, refusal},
		"one of two":   {`{"List":[{"N":1,"New":1},{"N":1,"New":2}]}`, func(o *oldOrder) { o.List = o.List[1:] }, refusal},
		"edit entry":   {byName, func(o *oldOrder) { o.ByName["a"] = oldItem{9} }, `{"a":{"N":9,"New":5},"b":{"N":2,"New":6}}`},
		"delete entry": {byName, func(o *oldOrder) { delete(o.ByName, "a") }, `"ByName":{"b":{"N":2,"New":6}}`},
		"delete all":   {byName, func(o *oldOrder) { o.ByName = nil }, `{"Total":0}`},
		"rekey":        {byName, func(o *oldOrder) { o.ByName = map[string]oldItem{"c": {1}, "b": {2}} }, refusal},
		"swap":         {byName, func(o *oldOrder) { o.ByName = map[string]oldItem{"a": {2}, "b": {1}} }, refusal},
		"edit both":    {byName, func(o *oldOrder) { o.ByName = map[string]oldItem{"a": {8}, "b": {9}} }, `{"a":{"N":8,"New":5},"b":{"N":9,"New":6}}`},
		"prepend twin": {list, func(o *oldOrder) { o.List = slices.Insert(o.List, 0, oldItem{3}) }, `[{"N":3},{"N":1,"New":0},{"N":2},{"N":3,"New":7}]`},
		"insert twin":  {list, func(o *oldOrder) { o.List = slices.Insert(o.List, 0, oldItem{1}) }, refusal},
		"omitted":      {`{"One":{"N":0,"New":5}}`, func(o *oldOrder) { o.Total++ }, `"One":{"New":5}`},
		"now written":  {`{"One":{"N":0,"New":5}}`, func(o *oldOrder) { o.One.N++ }, `"One":{"N":1,"New":5}`},
		"now omitted":  {`{"One":{"N":1,"New":5}}`, func(o *oldOrder) { o.One.N-- }, `"One":{"New":5}`},
		"recursive":    {`{"Next":{"next":{"Other":{"N":1,"New":5}}}}`, func(o *oldOrder) { o.Next.Next.Other.N++ }, `"Other":{"N":2,"New":5}`},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := change[oldOrder, newOrder](test.stored, test.edit)
			if test.want == refusal {
				testutil.Says(t, err, refusal)
				return
			}
			testutil.OK(t, err)
			testutil.Has(t, got, test.want)
		})
	}
}

func TestASetFieldIsKeptOnlyIfItWasAdded(t *testing.T) {
	type (
		before  struct{ Name, Nick string }
		after   struct{ Name, Alias string }
		removed struct{ Name string }
	)
	const stored = `{"Name":"Ada","Nick":"A"}`
	testutil.Says(t, testutil.Err(change[after, before](stored, func(*after) {})), `".Nick"`, "renamed")
	testutil.Says(t, testutil.Err(change[removed, after](stored, func(*removed) {})), `".Nick"`)
	testutil.Equal(t, testutil.Must(change[removed, before](stored, func(r *removed) { r.Name = "" })), `{"Name":"","Nick":"A"}`)
	testutil.Equal(t, testutil.Must(change[after, before](`{"Name":"Ada","Nick":""}`, func(*after) {})), `{"Name":"Ada","Alias":""}`)

	errStore := errors.New("the store is down")
	failing := func(bool) ([]*storev1.Shape, error) { return nil, errStore }
	testutil.Is(t, testutil.Err(codec.For[removed]().DecodeStored(codec.JSON, []byte(stored), new(removed), failing)), errStore)
}

func TestAnAddedFieldNeverPassesToAnotherStruct(t *testing.T) {
	type (
		oldJob struct{ ID, State, Queue string }
		newJob struct {
			ID, State, Queue string
			Paid             int
		}
		desk[Job any] struct {
			Current, Next Job
			Past          []Job
		}
	)
	const stored = `{"Current":{"ID":"a","State":"open","Queue":"q","Paid":500},"Next":{"ID":"b","State":"new","Queue":"r","Paid":0},"Past":null}`
	for _, edit := range []func(*desk[oldJob]){
		func(d *desk[oldJob]) { d.Past, d.Current.ID = []oldJob{{"a", "closed", "q"}}, "c" },
		func(d *desk[oldJob]) { d.Current, d.Next = oldJob{"b", "open", "r"}, oldJob{"a", "held", "q"} },
	} {
		testutil.Says(t, testutil.Err(change[desk[oldJob], desk[newJob]](stored, edit)), ".Current", "cannot be kept")
	}
	got, err := change[desk[oldJob], desk[newJob]](stored, func(d *desk[oldJob]) { d.Current.State, d.Next.State = "closed", "open" })
	testutil.OK(t, err)
	testutil.Has(t, got, `"State":"closed","Queue":"q","Paid":500`)
}

func TestAWrapperHidesNoField(t *testing.T) {
	type holder[Item any] struct {
		Item optional[Item] `json:",omitzero"`
	}
	const stored = `{"Item":{"N":1,"New":5}}`
	edited := testutil.Must(change[holder[oldItem], holder[newItem]](stored, func(h *holder[oldItem]) { h.Item.value.N++ }))
	cleared := testutil.Must(change[holder[oldItem], holder[newItem]](stored, func(h *holder[oldItem]) { *h = holder[oldItem]{} }))
	testutil.Are(t, []string{edited, cleared}, `{"Item":{"N":2,"New":5}}`, `{}`)
	renamed := codec.For[holder[oldItem]]().DecodeMessage(codec.JSON, []byte(`{"Item":{"M":1}}`), new(holder[oldItem]))
	testutil.Says(t, renamed, ".Item.M", ".Item.N")
}

// subscribed has a field that is true unless it is said not to be.
type subscribed struct {
	N      int
	Emails bool
}

func (s *subscribed) UnmarshalJSON(data []byte) error {
	type plain subscribed
	s.Emails = true
	return json.Unmarshal(data, (*plain)(s))
}

func TestAFieldWithADefaultIsSetWhenItIsZero(t *testing.T) {
	got := testutil.Must(change[oldItem, subscribed](`{"N":1,"Emails":false}`, func(o *oldItem) { o.N++ }))
	testutil.Equal(t, got, `{"N":2,"Emails":false}`)
}

// migrating reads N under its old name too, and drops what it does not know.
type migrating struct{ N int }

func (m *migrating) UnmarshalJSON(data []byte) error {
	var both struct{ N, Old int }
	err := json.Unmarshal(data, &both)
	m.N = both.N + both.Old
	return err
}

func TestATypesOwnUnmarshallerErasesNothing(t *testing.T) {
	bump := func(m *migrating) { m.N++ }
	testutil.Equal(t, testutil.Must(change[migrating, newItem](`{"N":1,"New":500}`, bump)), `{"N":2,"New":500}`)
	testutil.Equal(t, testutil.Must(change[migrating, newItem](`{"Old":1,"New":500}`, bump)), `{"N":2,"New":500}`)
	testutil.Says(t, testutil.Err(change[migrating, oldItem](`{"N":1,"New":500}`, bump)), `".New"`)
	testutil.Says(t, codec.For[migrating]().DecodeBody(codec.JSON, []byte(`{"New":500}`), new(migrating), nil), `".New"`)
}

func TestABodyWithAnUnknownFieldIsReadOnlyIfThatIsZero(t *testing.T) {
	type newer struct {
		N     int
		Limit *int
		Pair  [2]int
		At    time.Time
		Tags  []string
		Inner struct{ A, B string }
		Seen  map[string]struct{}
	}
	c := codec.For[oldItem]()
	known := historyOf(codec.For[newer]().Type)
	read := func(v newer, history codec.History) error {
		return c.DecodeBody(codec.JSON, testutil.Must(encode(v)), new(oldItem), history)
	}
	testutil.OK(t, read(newer{N: 1, Tags: []string{}}, known))
	testutil.Says(t, read(newer{Limit: new(0)}, known), `".Limit" is set`)
	testutil.Says(t, read(newer{Pair: [2]int{0, 1}}, known), `".Pair" is set`)

	const zeros = `{"N":1,"A":null,"B":0.0,"C":false,"D":[],"E":{"F":"","At":"0001-01-01T00:00:00Z"}}`
	testutil.OK(t, c.DecodeBody(codec.JSON, []byte(zeros), new(oldItem), nil))
	for _, set := range []string{`1`, `"0"`, `[0]`, `{"ada":{}}`, `{"A":true}`} {
		testutil.Says(t, c.DecodeBody(codec.JSON, []byte(`{"X":`+set+`}`), new(oldItem), nil), `".X" is set`)
	}
}

func TestAMessageIsRefusedOnlyIfItLooksRenamed(t *testing.T) {
	read := func(data string) error {
		return codec.For[newOrder]().DecodeMessage(codec.JSON, []byte(data), new(newOrder))
	}
	testutil.OK(t, read(`{"total":1,"More":2}`))
	testutil.OK(t, read(`{}`))
	testutil.OK(t, read(`{"Sum":0}`))
	testutil.OK(t, read(`{"List":[{"N":1,"Note":""}]}`))
	testutil.Says(t, read(`{"List":[{"N":1,"Limit":0}]}`), `".List[].Limit"`)
	testutil.Says(t, read(`{"Sum":1}`), `".Sum" is unknown`, `".Total" is missing`)
	testutil.Says(t, read(`{"Total":1,"List":[{"M":1,"New":null}]}`), `".List[].M"`, `".List[].N"`)
}

func TestAFingerprintIgnoresOnlyZeroFieldsAndTheirOrder(t *testing.T) {
	ofOld := func(text string) string { return hex.EncodeToString(codec.For[oldOrder]().Fingerprint([]byte(text))) }
	ofNew := func(o newOrder) string {
		return hex.EncodeToString(codec.For[newOrder]().Fingerprint(testutil.Must(encode(o))))
	}
	body := newOrder{Total: 1, List: []newItem{{N: 2}, {}}}
	stored := sha256.Sum256([]byte(`{4:List[{1:N2,},{},],5:Total1,}`)) // receipts hold this form
	testutil.Equal(t, ofNew(body), hex.EncodeToString(stored[:16]))
	testutil.Equal(t, ofOld(`{"List":[{"N":2},{"N":0}],"One":{"N":0},"Total":1,"Unknown":""}`), ofNew(body))

	distinct := map[string]bool{}
	others := []newOrder{
		{}, {Total: 1}, {Other: &newItem{}}, {One: newItem{New: new(0)}}, {List: []newItem{{}}}, {ByName: map[string]newItem{"a": {}}}, body,
	}
	for _, o := range others {
		distinct[ofNew(o)] = true
	}
	testutil.Equal(t, len(distinct), len(others))
	testutil.Equal(t, len(codec.For[[]string]().Fingerprint([]byte(`["a"]`))), 0)
}

func TestARepeatIsKnownByADigestFromBeforeFieldsWereAdded(t *testing.T) {
	type wide struct {
		A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T int
		Items                                                      []newItem
	}
	data := testutil.Must(encode(wide{A: 1, Items: []newItem{{N: 1}, {}}}))
	isRepeat := func(without ...string) bool {
		first := string(data)
		for _, member := range without {
			first = strings.ReplaceAll(first, member, "")
		}
		digest := sha256.Sum256([]byte(first))
		return codec.For[wide]().IsRepeatOf(digest[:], data)
	}
	testutil.Equal(t, isRepeat(`,"New":null`), true)
	testutil.Equal(t, isRepeat(`"C":0,`, `"K":0,`, `,"New":null`), true)
	testutil.Equal(t, isRepeat(`"M":0,"N":0,"O":0,"P":0,"Q":0,"R":0,"S":0,"T":0,`), true)
	testutil.Equal(t, isRepeat(`"A":1,`), false)
}
