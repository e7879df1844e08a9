package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

func parseJSON(text []byte) (*value, error) {
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", lineAt(text, max(0, int(syntax.Offset)-1)), err)
	} else if err != nil {
		return nil, err
	}
	p := jsonParser{text: text, tokens: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.tokens.UseNumber()
	return p.value(0)
}

// jsonParser reads text that is known to be valid.
type jsonParser struct {
	text   []byte
	tokens *json.Decoder
	offset int // of the end of the last token
	line   int // of that offset
}

// next returns a token, and its text as json.Marshal would pass it on.
func (p *jsonParser) next() (token json.Token, literal string, err error) {
	token, err = p.tokens.Token()
	passed := p.text[p.offset:p.tokens.InputOffset()]
	p.offset, p.line = p.offset+len(passed), p.line+bytes.Count(passed, []byte("\n"))
	var escaped bytes.Buffer
	json.HTMLEscape(&escaped, bytes.TrimLeft(passed, " \t\r\n,:"))
	return token, escaped.String(), err
}

func (p *jsonParser) value(depth int) (*value, error) {
	opening, literal, err := p.next()
	if _, nested := opening.(json.Delim); err != nil || !nested {
		return &value{line: p.line, literal: literal, integer: wholeNumber(opening)}, err
	}
	if depth >= maxDepth {
		return nil, errTooDeep(p.line)
	}
	v := &value{kind: array, line: p.line}
	if opening == json.Delim('{') {
		v.kind = object
	}
	for seen := map[string]bool{}; p.tokens.More(); {
		m := new(member)
		if v.kind == object {
			key, literal, err := p.next()
			if err != nil {
				return nil, err
			}
			if m.key, m.literal, m.line = key.(string), literal, p.line; seen[m.key] { // decoding would drop one
				return nil, errTwice(m.line, m.key)
			}
			seen[m.key] = true
		}
		if m.value, err = p.value(depth + 1); err != nil {
			return nil, err
		}
		v.members = append(v.members, m)
		if v.kind == array {
			m.line = m.value.line
		}
	}
	_, _, err = p.next()
	return v, err
}

// wholeNumber returns the integer for a number such as 20.0 or 1e3, and otherwise nothing.
func wholeNumber(token json.Token) string {
	number, _ := token.(json.Number)
	if !strings.ContainsAny(string(number), ".eE") {
		return ""
	}
	parts := decimal.FindStringSubmatch(string(number))
	if digits := decimalLiteral(parts[2], parts[3], parts[4]); !strings.ContainsAny(digits, ".e") {
		return parts[1] + digits
	}
	return ""
}
