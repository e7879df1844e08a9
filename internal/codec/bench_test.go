package codec_test

import (
	"encoding/json"
	"math/big"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type bid[Extra any] struct {
	Lot, Bidder string
	Amount      int64
	Tags        []string
	Extra       Extra
}

// BenchmarkRoundTrip shows what each sort of check costs, beside encoding/json alone.
func BenchmarkRoundTrip(b *testing.B) {
	roundTrip(b, "plain", 7)
	roundTrip(b, "time", time.Unix(1e9, 0).UTC())
	roundTrip(b, "any", map[string]any{"note": "x"})
	roundTrip(b, "marshaller", big.NewInt(7))
}

func roundTrip[Extra any](b *testing.B, name string, extra Extra) {
	v := bid[Extra]{"lot-7", "ada", 4200, []string{"new", "phone"}, extra}
	b.Run(name+"/json", func(b *testing.B) {
		for b.Loop() {
			testutil.OK(b, json.Unmarshal(testutil.Must(json.Marshal(&v)), new(bid[Extra])))
		}
	})
	c := codec.For[bid[Extra]]()
	b.Run(name+"/codec", func(b *testing.B) {
		for b.Loop() {
			testutil.OK(b, c.DecodeBody(codec.JSON, testutil.Must(c.Encode(&v)), new(bid[Extra]), nil))
		}
	})
}

func BenchmarkFingerprint(b *testing.B) {
	c := codec.For[bid[int]]()
	data := testutil.Must(c.Encode(&bid[int]{Lot: "lot-7", Bidder: "ada", Amount: 4200}))
	for b.Loop() {
		c.Fingerprint(data)
	}
}
