package config

import (
	"errors"
	"reflect"
	"strings"
)

// valueError is a value in the file that does not suit the type that it was decoded into.
type valueError struct{ error }

func (e valueError) Unwrap() error { return e.error }

// refuse marks err as the file's fault, and keeps its text for Caused.
func (f *File) refuse(into reflect.Type, err error) error {
	text := err.Error()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusals[into] = text
	return valueError{err}
}

// Caused reports whether err comes of a value that Decode refused. It also goes by the text, which names the file,
// because a verticle may have passed the error on without wrapping it.
func (f *File) Caused(err error) bool {
	_, wrapped := errors.AsType[valueError](err)
	if wrapped {
		return true
	}
	text := err.Error()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, refusal := range f.refusals {
		if strings.Contains(text, refusal) {
			return true
		}
	}
	return false
}
