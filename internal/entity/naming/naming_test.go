package naming_test

import (
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestANameIsTextWithinItsLimit(t *testing.T) {
	testutil.OK(t, naming.CheckName("a kind", "ré", 3))
	for _, name := range []string{"", "four", "\xff"} {
		testutil.Says(t, naming.CheckName("a kind", name, 3), "the name of a kind", "1 to 3 bytes")
	}
}

func TestAKeyIsAnyBytesWithinItsLimit(t *testing.T) {
	testutil.OK(t, naming.CheckKey(strings.Repeat("\xff", naming.MaxKey)))
	testutil.Is(t, naming.CheckKey(""), packet.ErrInvalid)
	testutil.Is(t, naming.CheckKey(strings.Repeat("x", naming.MaxKey+1)), packet.ErrInvalid)
}
