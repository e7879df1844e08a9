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

func TestAHeadlineHasEveryLineButNoStack(t *testing.T) {
	const says = "no price\n\tfor order 7"
	for _, stack := range []string{"", "\n\ngoroutine 7 [running]:\nmain.f(0x2a)\n\t/src/main.go:9 +0x1d\n", "\nmain.f(0x2a)\n\t/src/main.go:9\n"} {
		if got := stats.Headline(says + stack); got != says {
			t.Errorf("with the stack %q, the headline is %q", stack, got)
		}
	}
}
