// Package linefile is a file of JSON values to which many processes append. It outlasts a kill, and owes nothing to
// the store under test.
package linefile

import (
	"bytes"
	"encoding/json"
	"log"
	"os"
)

// File may be used by any goroutine.
type File[T any] struct{ file *os.File }

// Open returns one that stays open for the life of the process.
func Open[T any](path string) (*File[T], error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return &File[T]{file}, err
}

// Append makes one write, and ends the process if that fails. A kill can still cut it at the end of a page, so each
// value begins a line.
func (f *File[T]) Append(value T) {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = f.file.Write(append([]byte{'\n'}, line...))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// Read leaves out a value that was cut short, since its writer did nothing after it.
func Read[T any](path string) (values []T, _ error) {
	text, err := os.ReadFile(path)
	for line := range bytes.Lines(text) {
		var value T
		if json.Unmarshal(line, &value) == nil {
			values = append(values, value)
		}
	}
	return values, err
}
