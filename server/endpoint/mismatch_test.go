package endpoint_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server/endpoint"
)

func TestAValueOfTheWrongTypeIsToldWhatIsExpected(t *testing.T) {
	type form struct {
		Small int8
		Count *uint16
		Ratio float32
		Names []string
		Data  []byte
		Host  netip.Addr
	}
	handler := endpoint.Address(newSite(t).Bind(context.Background()), eventbus.NewAddress[form, int]("form"))
	for body, want := range map[string]string{
		`[]`:              "the body has an array where an object is expected",
		`{"Small": true}`: `the field \"Small\" has a boolean where an integer is expected`,
		`{"Small": 1.5}`:  "has 1.5 where an integer from -128 to 127 is",
		`{"Count": -1}`:   "has -1 where an integer from 0 to 65535 is",
		`{"Ratio": "1"}`:  "has a string where a number is",
		`{"Ratio": 1e99}`: "has 1e99 where a number that fits 32 bits is",
		`{"Names": {}}`:   "has an object where an array is",
		`{"Names": [1]}`:  "has a number where a string is",
		`{"Data": 1}`:     "where a string in base64 is",
		`{"Host": 1}`:     "where a string is",
	} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		testutil.Has(t, w.Body.String(), `"status":400`, want)
	}
}
