// Package naming has the rules for the names of kinds and the keys of entities.
package naming

import (
	"fmt"
	"unicode/utf8"

	"github.com/vertigo/vertigo/internal/packet"
)

const (
	// MaxName is how many bytes the name of a kind, a method or a feed may have.
	MaxName = 100
	// MaxKey is how many bytes a key may have.
	MaxKey = 512
)

// CheckName fails unless name is text of 1 to most bytes. of is what it names, such as "a kind".
func CheckName(of, name string, most int) error {
	if name == "" || len(name) > most || !utf8.ValidString(name) {
		return fmt.Errorf("the name of %s must be text of 1 to %d bytes, not %.*q", of, most, most+1, name)
	}
	return nil
}

// CheckKey fails with entity.ErrInvalid for a key that is empty or too long.
func CheckKey(key string) error {
	if key == "" || len(key) > MaxKey {
		return fmt.Errorf("%w: a key must have 1 to %d bytes, not %d", packet.ErrInvalid, MaxKey, len(key))
	}
	return nil
}
