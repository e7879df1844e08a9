package cluster

import (
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzObjectDecoderAgreesWithUnmarshal(f *testing.F) {
	for _, text := range []string{`{"A":1}`, `{"A":1}{}`, `{"A":"x"}`, `{"A":{}`, `{"B":[1,{}]}`, `7`} {
		f.Add([]byte(text), []byte(`{"A":2}`))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var d objectDecoder
		for _, data := range [][]byte{first, second, first} {
			var got, want struct {
				A int
				B json.RawMessage
			}
			err, wantErr := d.unmarshal(data, &got), json.Unmarshal(data, &want)
			if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
				t.Fatalf("%q is %v, %v; want %v, %v", data, got, err, want, wantErr)
			}
		}
	})
}
