package stats_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/vertigo/vertigo/internal/stats"
)

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	for shift := range utf8.UTFMax {
		text := strings.Repeat("x", shift) + strings.Repeat("𝄞", 5000)
		for _, short := range []string{stats.Headline(text), stats.NewIncident("", text).Text} {
			if kept, marked := strings.CutSuffix(short, "𝄞…"); !marked || !strings.HasPrefix(text, kept) {
				t.Errorf("after %d bytes of ASCII, the text ends in %q", shift, short[len(short)-8:])
			}
		}
	}
}
