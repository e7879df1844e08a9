package endpoint

import (
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/httpjson"
)

const maxBody = 1 << 20

func readBody[T any](x *exchange) (body T, err error) {
	data, err := httpjson.ReadBody(x.w, x.r, maxBody, checkType)
	if err != nil {
		return body, err
	}
	isNull := string(data) == "null"
	switch {
	case (len(data) == 0 || isNull) && hasNoFields[T]():
		data = []byte("{}")
	case len(data) == 0:
		return body, refuse(http.StatusBadRequest, "the body is empty, and must be JSON")
	case isNull && !isNullable[T](): // it would pass for a zero, or be a nil pointer
		return body, refuse(http.StatusBadRequest, "the body must not be null")
	}
	err = codec.DecodeForAPI(data, &body)
	if err != nil {
		return body, refuseJSON(err)
	}
	return body, nil
}

// checkType takes a body with no type for JSON. Some clients name Latin-1 by default, which is harmless for ASCII.
func checkType(header http.Header, data []byte) error {
	encoding := header.Get("Content-Encoding")
	if encoding != "" && !strings.EqualFold(encoding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, "the body must have no Content-Encoding, and has %.100q", encoding)
	}
	declared := header.Get("Content-Type")
	if declared == "" {
		return nil
	}
	media, params, err := mime.ParseMediaType(declared)
	if err != nil || media != "application/json" && !strings.HasSuffix(media, "+json") {
		return refuse(http.StatusUnsupportedMediaType, "the Content-Type must be application/json, not %.100q", declared)
	}
	charset := strings.ToLower(params["charset"])
	if charset != "" && charset != "utf-8" && charset != "utf8" && !isASCII(data) {
		return refuse(http.StatusUnsupportedMediaType, "the charset must be utf-8, not %.100q", charset)
	}
	return nil
}

// isASCII is false for UTF-16 and UTF-32, by their zeros.
func isASCII(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b == 0 || b >= utf8.RuneSelf })
}

func hasNoFields[T any]() bool {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return false
	}
	if codec.IsProtobuf(reflect.PointerTo(t)) {
		return reflect.New(t).Interface().(proto.Message).ProtoReflect().Descriptor().Fields().Len() == 0
	}
	return t.NumField() == 0
}

func isNullable[T any]() bool {
	kind := reflect.TypeFor[T]().Kind()
	return kind == reflect.Interface || kind == reflect.Slice || kind == reflect.Map
}
