package httpjson

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/vertigo/vertigo/internal/core"
)

const (
	byteOrderMark = "\uFEFF"
	whitespace    = " \t\r\n"
)

// ReadBody returns a body of at most limit bytes, without its byte-order mark and the space around it. It is valid
// Unicode, so a decoder will alter none of it. What is the client's fault is a *Problem.
//
// checkType may be nil. It is given a body that is not empty before that is taken for UTF-8.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64, checkType func(http.Header, []byte) error) ([]byte, error) {
	data, err := readBytes(w, r, limit)
	if err != nil {
		return nil, err
	}
	data = bytes.Trim(bytes.TrimPrefix(data, []byte(byteOrderMark)), whitespace)
	if len(data) > 0 && checkType != nil {
		err = checkType(r.Header, data)
	}
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) || hasLoneSurrogate(data) {
		return nil, Refuse(http.StatusBadRequest, "the body is not valid Unicode in UTF-8")
	}
	return data, nil
}

func readBytes(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	if r.ContentLength > limit {
		return nil, refuseSize(limit)
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	tooLarge, _ := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge != nil:
		return nil, refuseSize(tooLarge.Limit) // which may be the server's own
	case errors.Is(err, core.ErrClosed):
		return nil, err
	case err != nil:
		return nil, Refuse(http.StatusBadRequest, "the body did not arrive whole")
	}
	return data, nil
}

func refuseSize(limit int64) error {
	return Refuse(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", limit)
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
