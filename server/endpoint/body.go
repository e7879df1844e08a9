package endpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
)

const (
	maxBody       = 1 << 20
	byteOrderMark = "\uFEFF"
	whitespace    = " \t\r\n"
)

func readBody[T any](x *exchange) (body T, err error) {
	data, err := x.readText()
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
	if err := codec.DecodeForAPI(data, &body); err != nil {
		return body, refuseJSON(err)
	}
	return body, nil
}

// readText returns the body without its byte-order mark and the space around it. The decoder will alter none of it.
func (x *exchange) readText() ([]byte, error) {
	data, err := x.readBytes()
	if err != nil {
		return nil, err
	}
	data = bytes.Trim(bytes.TrimPrefix(data, []byte(byteOrderMark)), whitespace)
	if len(data) == 0 {
		return nil, nil
	}
	if err := checkType(x.r.Header, data); err != nil {
		return nil, err
	}
	if !utf8.Valid(data) || hasLoneSurrogate(data) {
		return nil, refuse(http.StatusBadRequest, "the body is not valid Unicode in UTF-8")
	}
	return data, nil
}

func (x *exchange) readBytes() ([]byte, error) {
	if x.r.Body == nil || x.r.Body == http.NoBody {
		return nil, nil
	}
	if x.r.ContentLength > maxBody {
		return nil, refuseSize(maxBody)
	}
	data, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, maxBody))
	tooLarge, _ := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge != nil:
		return nil, refuseSize(tooLarge.Limit)
	case errors.Is(err, core.ErrClosed):
		return nil, err
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "the body did not arrive whole")
	}
	return data, nil
}

func refuseSize(limit int64) error {
	return refuse(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", limit)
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

// hasLoneSurrogate finds an escape such as \ud83d without its other half, which encoding/json would turn into U+FFFD.
func hasLoneSurrogate(data []byte) bool {
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 {
			return false
		}
		data = data[at:]
		first := escapedRune(data)
		switch {
		case !utf16.IsSurrogate(first):
			data = data[min(2, len(data)):]
		case utf16.DecodeRune(first, escapedRune(data[escapeLength:])) == utf8.RuneError:
			return true
		default:
			data = data[2*escapeLength:]
		}
	}
}

const escapeLength = len(`\u0000`)

// escapedRune returns zero unless data begins with such an escape.
func escapedRune(data []byte) rune {
	if len(data) < escapeLength || !bytes.HasPrefix(data, []byte(`\u`)) {
		return 0
	}
	code, _ := strconv.ParseUint(string(data[2:escapeLength]), 16, 16) // the decoder reports bad digits
	return rune(code)
}

// refuseJSON leaves out the names of Go's types, which mean nothing to a client.
func refuseJSON(err error) error {
	mismatch, _ := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case mismatch == nil:
		return refuse(http.StatusBadRequest, "the body cannot be read: %.300v", err)
	case mismatch.Field == "":
		return refuse(http.StatusBadRequest, "the body cannot be this %.100s", mismatch.Value)
	}
	return refuse(http.StatusBadRequest, "the field %.200q cannot be this %.100s", mismatch.Field, mismatch.Value)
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
