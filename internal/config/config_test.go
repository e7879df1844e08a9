package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Not through testutil, which imports this package.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

func anyValue(depth int) *rapid.Generator[any] {
	text := rapid.StringOf(rapid.RuneFrom([]rune("ab01.e:-<&\"\\ é\u2028")))
	choices := []*rapid.Generator[any]{text.AsAny(), rapid.Bool().AsAny(), rapid.Int32().AsAny(), rapid.Float64().AsAny()}
	if depth > 0 {
		choices = append(choices, rapid.SliceOfN(anyValue(depth-1), 0, 3).AsAny(),
			rapid.MapOfN(rapid.StringMatching(`[a-c&]{0,2}`), anyValue(depth-1), 0, 3).AsAny())
	}
	return rapid.OneOf(choices...)
}

func TestEachFormatKeepsAnyValueInAFormThatMarshalLeavesAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var asJSON bytes.Buffer
		encoder := json.NewEncoder(&asJSON)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "\t")
		if err := encoder.Encode(anyValue(3).Draw(t, "value")); err != nil {
			t.Fatal(err)
		}
		var want any
		_ = json.Unmarshal(asJSON.Bytes(), &want)
		asYAML, _ := yaml.Marshal(want)
		fromJSON, jsonErr := parseJSON(asJSON.Bytes())
		fromYAML, yamlErr := parseYAML(asYAML)
		if jsonErr != nil || yamlErr != nil {
			t.Fatal(jsonErr, yamlErr)
		}
		for _, root := range []*value{fromJSON, fromYAML} {
			var got any
			text := root.appendJSON(nil, nil)
			again, _ := json.Marshal(json.RawMessage(text))
			if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(again, text) {
				t.Fatalf("%s became %s, and then %s: %v", &asJSON, text, again, err)
			}
		}
	})
}

func TestAFirstDecodeAfterTheStartIsJudgedThen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte("a: 1\nb: 2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	f.Started(log)
	if logged.Len() > 0 || !f.Late() {
		t.Fatalf("before any decoding, Late is %v and the log has: %s", f.Late(), &logged)
	}
	err = f.Decode(new(struct{ A int }))
	f.WarnOfUnread(log)
	f.Ended(log)
	if err != nil || f.Late() || strings.Count(logged.String(), "\n") != 1 || !strings.Contains(logged.String(), "key=b") {
		t.Errorf("got %v, and the log has: %s", err, &logged)
	}
}
