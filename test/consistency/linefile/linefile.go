// Package linefile is a file of JSON values to which many processes append. It outlasts a kill, and owes nothing to
// the store under test.
package linefile

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math"
	"os"
)

// File may be used by any goroutine.
type File[T any] struct{ file *os.File }

// Open creates the file if need be.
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

// Close is for a process that outlasts its use of the file.
func (f *File[T]) Close() error { return f.file.Close() }

// Read leaves out a value that was cut short, since its writer did nothing after it.
func Read[T any](path string) ([]T, error) { return (&Tail[T]{Path: path}).Next() }

// Tail reads a file that grows. Its values must be structs, since a part of a number would pass for the whole.
type Tail[T any] struct {
	Path   string
	offset int64 // just after the last value that was read
}

// Next is Read for what has been appended since the last call.
func (t *Tail[T]) Next() (values []T, _ error) {
	file, err := os.Open(t.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	position := t.offset
	lines := bufio.NewReader(io.NewSectionReader(file, position, math.MaxInt64-position))
	for err == nil {
		var line []byte
		line, err = lines.ReadBytes('\n')
		position += int64(len(line))
		var value T
		if json.Unmarshal(line, &value) == nil {
			values = append(values, value)
			t.offset = position
		}
	}
	if errors.Is(err, io.EOF) {
		return values, nil
	}
	return values, err
}
