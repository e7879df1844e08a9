package option_test

import (
	"errors"
	"io"
	"testing"

	"github.com/vertigo/vertigo/internal/option"
)

func TestOptionsApplyInOrderUpToTheFirstThatFails(t *testing.T) {
	add := func(text string, err error) func(*string) error {
		return func(s *string) error {
			*s += text
			return err
		}
	}
	var got string
	err := option.Apply(&got, []func(*string) error{add("a", nil), add("b", io.EOF), add("c", nil)})
	if got != "ab" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q and %v", got, err)
	}
	if option.Apply(&got, []func(*string) error{nil}) == nil {
		t.Error("a nil option was accepted")
	}
}
