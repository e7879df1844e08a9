package launcher

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxConfigSize = 1 << 20

// loadConfig returns a configuration file as JSON.
func loadConfig(path string) (json.RawMessage, error) {
	parse := map[string]func([]byte) (json.RawMessage, error){
		".json": fromJSON, ".yaml": fromYAML, ".yml": fromYAML,
	}[strings.ToLower(filepath.Ext(path))]
	if parse == nil {
		return nil, fmt.Errorf("%s: the name of a configuration file must end in .json, .yaml or .yml", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if len(raw) > maxConfigSize {
		return nil, fmt.Errorf("%s: the file is larger than the limit of 1 MiB", path)
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), raw)
	if err != nil {
		return nil, fmt.Errorf("%s: line %d: %w", path, lineAt(text, int64(len(text))), err)
	}
	config, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func lineAt(text []byte, offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

func fromJSON(text []byte) (json.RawMessage, error) {
	var config json.RawMessage
	err := json.Unmarshal(text, &config)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", lineAt(text, max(0, syntax.Offset-1)), err)
	} else if err != nil {
		return nil, err
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	return config, checkKeys(tokens, text)
}

// checkKeys reads one valid value and refuses a key that comes twice, of which decoding would drop one.
func checkKeys(tokens *json.Decoder, text []byte) error {
	opening, err := tokens.Token()
	if _, nested := opening.(json.Delim); err != nil || !nested {
		return err
	}
	for seen := map[json.Token]bool{}; tokens.More(); {
		if opening == json.Delim('{') {
			key, err := tokens.Token()
			if err != nil {
				return err
			} else if seen[key] {
				return fmt.Errorf("line %d: the key %.100q comes twice", lineAt(text, tokens.InputOffset()), key)
			}
			seen[key] = true
		}
		if err := checkKeys(tokens, text); err != nil {
			return err
		}
	}
	_, err = tokens.Token()
	return err
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

func fromYAML(text []byte) (json.RawMessage, error) {
	config, err := decodeYAML(text)
	if err == nil || !strings.HasPrefix(err.Error(), "yaml: ") {
		return config, err
	}
	// The decoder gives no line, or that of an enclosing block. The true one is the last of the shortest
	// beginning that fails in the same way.
	lines := bytes.SplitAfter(text, []byte("\n"))
	at := sort.Search(len(lines), func(n int) bool {
		_, partial := decodeYAML(bytes.Join(lines[:n+1], nil))
		return partial != nil && partial.Error() == err.Error()
	})
	return nil, fmt.Errorf("line %d: %s", at+1, yamlPrefix.ReplaceAllString(err.Error(), ""))
}

func decodeYAML(text []byte) (json.RawMessage, error) {
	var config any
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		var value any
		err := documents.Decode(&root)
		if errors.Is(err, io.EOF) {
			return json.Marshal(config)
		}
		if err == nil {
			err = fitForJSON(&root)
		}
		if err == nil {
			err = root.Decode(&value)
		}
		switch {
		case err != nil:
			return nil, err
		case value != nil && config != nil:
			return nil, fmt.Errorf("line %d: a second document begins, and a configuration has one", root.Line)
		case value != nil:
			config = value
		}
	}
}

// fitForJSON keeps keys and dates as the text that was written, and refuses what JSON cannot hold.
func fitForJSON(node *yaml.Node) error {
	switch value := strings.ToLower(strings.TrimLeft(node.Value, "+-")); node.ShortTag() {
	case "!!timestamp":
		node.Tag = "!!str"
	case "!!float":
		if value == ".inf" || value == ".nan" {
			return fmt.Errorf("line %d: %s is not a number that a configuration can hold", node.Line, node.Value)
		}
	}
	for _, child := range node.Content {
		if err := fitForJSON(child); err != nil {
			return err
		}
	}
	if node.Kind == yaml.MappingNode {
		return fitKeys(node)
	}
	return nil
}

func fitKeys(mapping *yaml.Node) error {
	var own, merged []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key must be plain text", key.Line)
		case seen[key.Value]:
			return fmt.Errorf("line %d: the key %.100q comes twice", key.Line, key.Value)
		case key.ShortTag() != "!!merge":
			key.Tag, own = "!!str", append(own, pair...)
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = pair[1:]
		}
		seen[pair[0].Value] = true
	}

	// The decoder compares each key of a mapping with every other, so a large one becomes a merge of small ones.
	const small = 2 * 32
	if len(own) > small {
		parts := &yaml.Node{Kind: yaml.SequenceNode}
		for part := range slices.Chunk(own, small) {
			parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Content: part})
		}
		parts.Content = append(parts.Content, merged...)
		mapping.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}, parts}
	}
	return nil
}
