package cluster

import (
	"reflect"
	"strconv"
)

// The commonest bodies skip encoding/json, in the cases where its result is plain to see.

var (
	intType    = reflect.TypeFor[int]()
	int64Type  = reflect.TypeFor[int64]()
	stringType = reflect.TypeFor[string]()
)

// encodeScalar returns a body's JSON, or nil to leave it to encoding/json.
func encodeScalar(body any) []byte {
	switch v := body.(type) {
	case int:
		return strconv.AppendInt(make([]byte, 0, 20), int64(v), 10)
	case int64:
		return strconv.AppendInt(make([]byte, 0, 20), v, 10)
	case string:
		if needsNoEscape(v) {
			return append(append(append(make([]byte, 0, len(v)+2), '"'), v...), '"')
		}
	}
	return nil
}

// decodeScalar returns the value of some JSON, or nil to leave it to encoding/json.
func decodeScalar(data []byte, want reflect.Type) any {
	switch want {
	case intType:
		if n, ok := parseNatural(data); ok && int64(int(n)) == n {
			return int(n)
		}
	case int64Type:
		if n, ok := parseNatural(data); ok {
			return n
		}
	case stringType:
		if last := len(data) - 1; last > 0 && data[0] == '"' && data[last] == '"' && needsNoEscape(data[1:last]) {
			return string(data[1:last])
		}
	}
	return nil
}

// parseNatural takes up to 18 digits, which cannot overflow.
func parseNatural(data []byte) (n int64, ok bool) {
	if len(data) == 0 || len(data) > 18 || data[0] == '0' && len(data) > 1 {
		return 0, false
	}
	for _, c := range data {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}

func needsNoEscape[T string | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return false
		}
	}
	return true
}
