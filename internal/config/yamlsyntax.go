package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

const (
	// maxTagDirectives is in bytes. The parser copies a directive's prefix into each node that uses it, and compares
	// each directive with every other.
	maxTagDirectives = 256
	// maxReparsed is how many bytes may be parsed again to find the line of an error.
	maxReparsed = 3 * maxFileSize
)

var (
	tagDirective = regexp.MustCompile(`(^|[\n\r\x{85}\x{2028}\x{2029}])\x{FEFF}?%TAG[ \t]+\S+[ \t]+\S+`)
	errorPrefix  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
)

// readDocument returns the one document that is not empty, or nil. Its aliases are not expanded.
func readDocument(text []byte) (*yaml.Node, error) {
	size := 0
	for _, at := range tagDirective.FindAllIndex(text, maxTagDirectives) {
		size += at[1] - at[0]
		if size > maxTagDirectives {
			return nil, fmt.Errorf("line %d: the %%TAG directives are over the limit of %d bytes", lineAt(text, at[1]), maxTagDirectives)
		}
	}
	reader := &lineReader{text: text}
	found, err := readDocuments(reader)
	switch {
	case err != nil:
		line := errorLine(text[:reader.offset], err)
		return nil, fmt.Errorf("line %d: %.300s%s", line, errorPrefix.ReplaceAllString(err.Error(), ""), invisibleCause(text, line))
	case len(found) > 1:
		return nil, fmt.Errorf("line %d: a second document begins, and a configuration has one", found[1].Line)
	case len(found) == 0:
		return nil, nil
	}
	return found[0].Content[0], nil
}

// invisibleCause points to white space that YAML does not take for it, up to the line of an error.
func invisibleCause(text []byte, errorLine int) (advice string) {
	n := 0
	for line := range bytes.Lines(text) {
		n++
		if n > errorLine {
			break
		}
		indent := line[:len(line)-len(bytes.TrimLeft(line, " \t"))]
		if n == errorLine && bytes.ContainsRune(indent, '\t') {
			return "; indent with spaces, not tabs"
		} else if bytes.Contains(line, []byte(":\u00a0")) {
			advice = fmt.Sprintf("; line %d has a no-break space after a colon", n)
		}
	}
	return advice
}

// readDocuments returns the first two that are not empty.
func readDocuments(from io.Reader) (found []*yaml.Node, err error) {
	for documents := yaml.NewDecoder(from); len(found) < 2; {
		document := new(yaml.Node)
		if err := documents.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Kind != yaml.ScalarNode || root.ShortTag() != "!!null" {
			found = append(found, document)
		}
	}
	return found, nil
}

// lineReader gives at most a line at a time, so that its offset shows how far the parser has come.
type lineReader struct {
	text   []byte
	offset int
}

func (r *lineReader) Read(into []byte) (int, error) {
	if r.offset == len(r.text) {
		return 0, io.EOF
	}
	part := r.text[r.offset:min(len(r.text), r.offset+len(into))]
	if end := bytes.IndexByte(part, '\n'); end >= 0 {
		part = part[:end+1]
	}
	r.offset += len(part)
	return copy(into, part), nil
}

// errorLine returns the line of a syntax error, given the text that the parser had read. The parser gives no line, or
// that of an enclosing block. The true one is the last of the shortest beginning that fails in the same way, and is
// nearly always next to the end of what was read, or to the line given.
func errorLine(text []byte, err error) int {
	ends := []int{0}
	for line := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	good, bad := 0, len(ends)-1 // so many lines do not fail in that way, and so many do
	guesses := []int{bad - 1, bad - 2}
	if match := errorPrefix.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
		given, _ := strconv.Atoi(match[1]) // the pattern admits only digits
		guesses = append(guesses, given, given-1, given+1)
	}
	for reparsed := 0; bad-good > 1 && reparsed < maxReparsed; {
		lines := (good + bad) / 2
		if len(guesses) > 0 {
			lines, guesses = guesses[0], guesses[1:]
		}
		if lines <= good || lines >= bad {
			continue
		}
		reparsed += ends[lines]
		if _, partial := readDocuments(&lineReader{text: text[:ends[lines]]}); partial != nil && partial.Error() == err.Error() {
			bad = lines
		} else {
			good = lines
		}
	}
	return bad
}
