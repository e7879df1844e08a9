package codec_test

import (
	"encoding/json"
	"testing"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type (
	named     struct{ ID string }
	namedTwin struct {
		ID   string
		Twin string `json:"Id"`
	}
	namedBefore struct {
		ID string `json:"Id"`
	}
	sparse struct {
		ID string `json:",omitempty"`
	}
	sparseTwin struct {
		ID   string `json:",omitempty"`
		Twin string `json:"Id"`
	}
	// selfReading ignores case in its own unmarshaller.
	selfReading struct{ ID string }
	// hidden has no field that shows its member's name, and respelt one in another case.
	hidden  struct{ id string }
	respelt struct{ ID string }
)

func (s *selfReading) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*named)(s)) }

func (h hidden) MarshalJSON() ([]byte, error) { return json.Marshal(named{h.id}) }

func (h *hidden) UnmarshalJSON(data []byte) error {
	var n named
	err := json.Unmarshal(data, &n)
	h.id = n.ID
	return err
}

func (r respelt) MarshalJSON() ([]byte, error) { return json.Marshal(namedBefore(r)) }

func TestATwinIsKeptLikeAnyAddedField(t *testing.T) {
	mark := func(n *named) { n.ID += "!" }
	const want = `{"ID":"first!","Id":"second"}`
	for _, stored := range []string{`{"ID":"first","Id":"second"}`, `{"Id":"second","ID":"first"}`, ` { "ID" : "first", "\u0049d":"second" } `} {
		var got namedTwin
		testutil.OK(t, json.Unmarshal([]byte(testutil.Must(change[named, namedTwin](stored, mark))), &got))
		testutil.Equal(t, got, namedTwin{"first!", "second"})
	}
	const stored = `{"ID":"first","Id":"second"}`
	testutil.Equal(t, testutil.Must(change[selfReading, namedTwin](stored, func(s *selfReading) { s.ID += "!" })), want)
	testutil.Equal(t, testutil.Must(change[hidden, namedTwin](stored, func(h *hidden) { h.id += "!" })), want)
	testutil.Equal(t, testutil.Must(change[named, namedTwin](`{"ID":"first","Id":""}`, mark)), `{"ID":"first!"}`)
	testutil.Equal(t, testutil.Must(change[named, namedTwin](`{"ID":"first","Id":[5]}`, mark)), `{"ID":"first!","Id":[5]}`)
	testutil.Equal(t, testutil.Must(change[sparse, sparseTwin](`{"Id":"second"}`, func(s *sparse) { s.ID += "!" })), `{"ID":"!","Id":"second"}`)
	testutil.Says(t, testutil.Err(change[named, named](stored, mark)), `".Id"`)
}

func TestATwinIsFoundAtAnyDepth(t *testing.T) {
	const twin = `{"ID":"a\"}","Id":"b"}`
	const stored = `{"Total":0,"One":{"ID":"","Id":"b"},"List":[` + twin + `],"ByName":{"k":` + twin + `},"Next":{"Total":0,"Other":` + twin + `}}`
	last := stored
	for range 2 { // the second time, it reads what it wrote
		last = testutil.Must(change[order[named], order[namedTwin]](last, func(o *order[named]) {
			testutil.Are(t, []string{o.One.ID, o.List[0].ID, o.ByName["k"].ID, o.Next.Other.ID}, "", `a"}`, `a"}`, `a"}`)
			o.Total++
		}))
	}
	testutil.Has(t, last, `"One":{"Id":"b","ID":""}`, `"List":[`+twin, `"k":`+twin, `"Other":`+twin)
}

func TestAFieldThatWasRenamedInCaseIsRead(t *testing.T) {
	mark := func(n *named) { n.ID += "!" }
	testutil.Equal(t, testutil.Must(change[named, namedBefore](`{"Id":"a"}`, mark)), `{"ID":"a!"}`)
	testutil.Equal(t, testutil.Must(change[named, named](`{"Id":"a"}`, mark)), `{"ID":"a!"}`)
	testutil.Equal(t, testutil.Must(change[named, namedTwin](`{"Id":"a"}`, mark)), `{"ID":"a!"}`) // which that version did not write
	testutil.Equal(t, testutil.Must(change[named, respelt](`{"Id":"a"}`, mark)), `{"ID":"a!"}`)
	testutil.Equal(t, testutil.Must(change[respelt, named](`{"ID":"a"}`, func(r *respelt) { r.ID += "!" })), `{"Id":"a!"}`)
	testutil.Equal(t, testutil.Must(change[oldOrder, newOrder](`{"one":{"N":0,"New":5}}`, func(o *oldOrder) { o.One.N++ })),
		`{"Total":0,"One":{"N":1,"New":5}}`)

	either := historyOf(codec.For[namedBefore]().Type, codec.For[sparseTwin]().Type)
	testutil.Says(t, testutil.Err(codec.For[sparse]().DecodeStored(codec.JSON, []byte(`{"Id":"a"}`), new(sparse), either)), `".Id" may be "ID"`)
}

func TestAClientMayUseAnyCaseButOnlyOne(t *testing.T) {
	for _, decode := range []func([]byte, *named) error{codec.DecodeFromClient[named], codec.DecodeForAPI[named]} {
		var got named
		testutil.OK(t, decode([]byte(`{"id":"a"}`), &got))
		testutil.Equal(t, got.ID, "a")
		testutil.Says(t, decode([]byte(`{"id":"a","iD":"b"}`), new(named)), `".iD" differs only in case from "id"`)
	}
	const both = `{"ID":"a","id":"b"}`
	var got named
	testutil.OK(t, codec.DecodeFromClient([]byte(both), &got))
	testutil.Equal(t, got.ID, "a")
	testutil.Says(t, codec.DecodeForAPI([]byte(both), new(named)), `".id" is unknown`)
}
