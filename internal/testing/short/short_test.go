package short

import (
	"flag"
	"strconv"
	"testing"
)

func setFlag(t *testing.T, name, value string) {
	f := flag.Lookup(name).Value
	before := f.String()
	t.Cleanup(func() { _ = f.Set(before) })
	if err := f.Set(value); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAShortRunLeavesAnythingOut(t *testing.T) {
	type outcome struct {
		ran     bool
		size    int
		skipped string
	}
	for on, want := range map[bool]outcome{
		false: {true, 100, "TestGiven"},
		true:  {false, 1, "^(Example|ExampleCopy)$|TestGiven"},
	} {
		setFlag(t, "test.short", strconv.FormatBool(on))
		setFlag(t, "test.skip", "TestGiven")
		var got outcome
		t.Run("", func(t *testing.T) {
			Skip(t, "it is the test of Skip")
			got.ran = true
		})
		got.size = Size(100, 1)
		SkipExamples("Example", "ExampleCopy")
		got.skipped = flag.Lookup("test.skip").Value.String()
		if got != want {
			t.Errorf("with -short=%v got %v, want %v", on, got, want)
		}
	}
}
