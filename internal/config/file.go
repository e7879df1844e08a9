// Package config reads a configuration file. It keeps the line of each key and value, so that decoding can say where
// a value is wrong, and which keys nothing has read.
package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize = 1 << 20
	maxDepth    = 1000
)

// File is a configuration file. Its methods may be called from any goroutine.
type File struct {
	path string
	root *value
	json []byte

	mu       sync.Mutex // also guards the flags of every member
	plans    map[reflect.Type]plan
	refusals map[reflect.Type]string // the text of the latest error of decoding into each type
	started  bool                    // Started has been called
}

// Load reads a .json, .yaml or .yml file. Its errors name the file and, where there is one, the line.
func Load(path string) (*File, error) {
	parse := map[string]func([]byte) (*value, error){
		".json": parseJSON, ".yaml": parseYAML, ".yml": parseYAML,
	}[strings.ToLower(filepath.Ext(path))]
	if parse == nil {
		return nil, fmt.Errorf("%s: the name of a configuration file must end in .json, .yaml or .yml", path)
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	root, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &File{
		path: path, root: root, json: root.appendJSON(nil, nil),
		plans: map[reflect.Type]plan{}, refusals: map[reflect.Type]string{},
	}, nil
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if len(raw) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is larger than the limit of 1 MiB", path)
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), raw)
	if err != nil {
		return nil, fmt.Errorf("%s: line %d: %w", path, lineAt(text, len(text)), err)
	}
	return text, nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// JSON returns the configuration in a form that json.Marshal leaves as it is. The caller must not change it.
func (f *File) JSON() json.RawMessage { return f.json }

// extensionKey is the key of a runtime's File among its extensions.
type extensionKey struct{}

// Register puts the file among a runtime's extensions, for Origin.
func (f *File) Register(extensions map[any]any) { extensions[extensionKey{}] = f }

// Origin returns the file that a deployment's configuration came from, or nil. It goes by content, so it also knows
// the configuration of a replacement, and of a child that was handed the whole of it.
func Origin(extensions map[any]any, config []byte) *File {
	if f, ok := extensions[extensionKey{}].(*File); ok && bytes.Equal(f.json, config) {
		return f
	}
	return nil
}
