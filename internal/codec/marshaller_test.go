package codec_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type (
	// totalled adds a computed field.
	totalled struct{ Prices []int }
	// sealedMoney, renamedMoney and colour have MarshalJSON alone.
	sealedMoney  struct{ cents int }
	renamedMoney struct{ Cents int }
	colour       int
	// rounded keeps two decimals.
	rounded float64
	// indexed has a field that its unmarshaller fills.
	indexed struct {
		Names []string
		index map[string]bool
	}
	// folded is a key of which two may have one text.
	folded struct{ Name string }
	// optional is written as its content, or as null. With eager, it reads null as a zero that is there.
	optional[T any] struct {
		value T
		set   bool
	}
	eager struct{ optional[int] }
	// vague calls itself zero when it is not.
	vague struct{ N int }
)

func (v totalled) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"Prices": v.Prices, "Count": len(v.Prices)})
}

func (m sealedMoney) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"cents":%d}`, m.cents), nil
}

func (m renamedMoney) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"amount":%d}`, m.Cents), nil
}

func (colour) MarshalJSON() ([]byte, error) { return []byte(`"red"`), nil }

func (r rounded) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "%.2f", float64(r)), nil }

func (x indexed) MarshalJSON() ([]byte, error) { return json.Marshal(x.Names) }

func (x *indexed) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &x.Names)
	x.index = map[string]bool{}
	for _, name := range x.Names {
		x.index[name] = true
	}
	return err
}

func (f folded) MarshalText() ([]byte, error) { return []byte(strings.ToLower(f.Name)), nil }

func (f *folded) UnmarshalText(text []byte) error {
	f.Name = string(text)
	return nil
}

func (o optional[T]) MarshalJSON() ([]byte, error) {
	if !o.set {
		return []byte("null"), nil
	}
	return json.Marshal(o.value)
}

func (o *optional[T]) UnmarshalJSON(data []byte) error {
	o.set = string(data) != "null"
	return json.Unmarshal(data, &o.value)
}

func (e *eager) UnmarshalJSON(data []byte) error {
	e.set = true
	return json.Unmarshal(data, &e.value)
}

func (v vague) IsZero() bool { return v.N < 10 }

func TestAFaithfulMarshallerIsAccepted(t *testing.T) {
	survives(t, []totalled{{[]int{3, 4}}})
	survives(t, rounded(9.95))
	survives(t, map[folded]int{{"ada"}: 1})
	accepted(t, indexed{Names: []string{"ada"}})
	accepted(t, struct {
		IP     net.IP
		Share  *big.Rat
		Raw    json.RawMessage
		None   json.RawMessage
		Number json.Number
		Seen   map[time.Time]time.Time
	}{
		IP:    net.IP{127, 0, 0, 1},
		Share: big.NewRat(4, 2),
		Raw:   json.RawMessage(` { "a": "<b>" } `),
		Seen:  map[time.Time]time.Time{time.Now(): time.Now().In(time.FixedZone("CET", 3600))},
	})
}

func TestAMarshallerThatNothingReadsIsRefusedByType(t *testing.T) {
	refused[struct{ Price sealedMoney }](t, ".Price.cents")
	refused[struct{ Price renamedMoney }](t, ".Price.Cents", "no UnmarshalJSON")
	refused[map[string]colour](t, "colour has MarshalJSON")
}

func TestAValueThatItsMarshallerAltersFails(t *testing.T) {
	fails(t, struct{ Rates []rounded }{[]rounded{1, 9.955}}, ".Rates[1]", "would not read back")
	fails(t, eager{}, ".set")
	fails(t, stamped{time.Unix(1, 0), 3}, "stamped.Time")
	fails(t, indexed{Names: []string{"ada"}, index: map[string]bool{"grace": true}}, "indexed.index")
	fails(t, struct{ By map[folded]int }{map[folded]int{{"Ada"}: 1}}, `.By["{Ada}"]`)
	type omitting struct {
		V vague `json:",omitzero"`
	}
	fails(t, omitting{vague{3}}, "omitting.V.N")
}

func TestAClientGetsWhatAMarshallerWritesButNothingIsDropped(t *testing.T) {
	type event struct {
		Price  sealedMoney
		Amount big.Int
		Data   any
		note   string
	}
	data, err := codec.EncodeForClient(event{Price: sealedMoney{995}, Amount: *big.NewInt(7), Data: Left{1}})
	testutil.OK(t, err)
	testutil.Equal(t, string(data), `{"Price":{"cents":995},"Amount":7,"Data":{"ID":1}}`)
	for field, e := range map[string]event{"event.note": {note: "x"}, "event.Data.note": {Data: event{note: "x"}}, "event.Data is not": {Data: "\xff"}} {
		testutil.Says(t, testutil.Err(codec.EncodeForClient(e)), field)
	}
}
