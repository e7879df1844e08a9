package launcher_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type lineWriter struct{ lines *testutil.List[string] }

func (w lineWriter) Write(line []byte) (int, error) {
	w.lines.Add(string(line))
	return len(line), nil
}

// launch runs start with a configuration file, and returns all that is printed and logged.
func launch(t *testing.T, name, text string, start startFunc, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testutil.OK(t, os.WriteFile(path, []byte(text), 0o600))
	out := lineWriter{new(testutil.List[string])}
	launcher.Run(t.Context(), append([]string{"run", "v", "-config", path}, flags...),
		launcher.Verticles{"v": func() vertigo.Verticle { return start }}, launcher.Output(out, out),
		launcher.RuntimeOptions(vertigo.WithLogger(slog.New(slog.NewTextHandler(out, nil)))))
	return strings.Join(out.lines.All(), "")
}

func decoding[T any](into *T) startFunc {
	return func(ctx *vertigo.Context) error {
		ctx.After(0, func() { deploy.StopSelf(ctx) })
		return ctx.Config(into)
	}
}

type common struct{ Debug bool }

type settings struct {
	common
	Name    string
	Port    int `json:"listenPort"`
	Count   int `json:",string"`
	Since   time.Time
	Mode    fs.FileMode
	Ratio   float64
	Servers []*struct{ Port uint16 }
	ByID    map[int]string
	Extra   any
	Pair    [2]int
	Skipped int `json:"-"`
}

func TestAWrongValueGetsItsFileLineAndKey(t *testing.T) {
	for _, c := range [][3]string{
		{"c.yaml", "name: a\nlistenPort: eighty\n", `line 2: "listenPort"`},
		{"c.json", "{\"name\": \"<a>\",\n\n\"listenPort\": \"80\"}", `line 3: "listenPort"`},
		{"c.yaml", "servers:\n  - port: 1\n  - port: 70000\n", `line 3: "servers[1].port"`},
		{"c.yaml", "base: &b\n  port: -1\nservers:\n  - <<: *b\n", `line 2: "servers[0].port"`},
		{"c.yaml", "name: a\nsince: yesterday\n", `line 2: "since": parsing time`},
		{"c.yaml", "byID:\n  1: a\n  two: b\n", `line 3: "byID.two"`},
		{"c.yaml", "name: a\ncount: 5\n", `line 2: "count"`},
		{"c.yaml", "\n\n- a\n", "line 3: json: cannot unmarshal array"},
		{"c.yaml", "debug: yes\n", "write true or false"},
		{"c.yaml", "name: 1.10\n", "put it in quotes"},
		{"c.yaml", "mode: 0644\nlistenPort: 010\n", "leading zero"},
		{"c.yaml", "listenPort: 1:30\n", `line 1: "listenPort"`},
		{"c.yaml", "listenPort: 1.0000000000000000001\n", `line 1: "listenPort"`},
		{"c.yaml", "extra:\n  id: 9007199254740993\n", `line 2: "extra.id": 9007199254740993 would be rounded`},
		{"c.json", "{\"listenPort\": 2.0,\n\"mode\": 2.5}", `line 2: "mode"`},
		{"c.yaml", "a:\n\tb: 1\n", "not tabs"},
		{"c.yaml", "a:\u00a01\n\nb: 1\n", "line 1 has a no-break space"},
		{"c.json", `{"ratio": 9007199254740993}`, "would be rounded"},
	} {
		testutil.Has(t, launch(t, c[0], c[1], decoding(new(settings))), c[0]+": line", c[2])
	}
}

func TestAScalarIsWhatWasWritten(t *testing.T) {
	for written, want := range map[string]string{
		"010": `"010"`, "-0_10": `"-0_10"`, "007": "7", "089": "89", "010.5": "10.5", "0": "0", "-0": "0", "+1": "1",
		"0x10": "16", "0o17": "15", "0b11": "3", "1_000": "1000", "1e3": "1000", "2.0": "2", "0.05e2": "5", "1.": "1",
		"1.10": "1.10", ".5": "0.5", "-1.5E-3": "-1.5e-3", "1e300": "1e300", "1e999": `"1e999"`, "!!float 3": "3",
		"123456789012345678901234567890": "123456789012345678901234567890", "0xFFFFFFFFFFFFFFFF": "18446744073709551615",
		"1:30": `"1:30"`, "2026-1-2": `"2026-1-2"`, "yes": `"yes"`, "off": `"off"`, "True": "true", "~": "null",
		"'010'": `"010"`, "!!str 1": `"1"`, "!!binary aGk=": `"hi"`, "<<": `"\u003c\u003c"`,
	} {
		var got struct{ V json.RawMessage }
		output := launch(t, "c.yaml", "v: "+written, decoding(&got))
		if string(got.V) != want {
			t.Errorf("%s became %s, want %s: %s", written, got.V, want, output)
		}
	}

	var got struct {
		Mode fs.FileMode
		Zip  string
		N    int
		Big  *big.Int
		Mole any
	}
	launch(t, "c.yaml", "{mode: 0644, zip: 01234, n: 1e3, big: 123456789012345678901234567890, mole: 602214076000000000000000}", decoding(&got))
	testutil.Equal(t, fmt.Sprint(got), "{-rw-r--r-- 01234 1000 123456789012345678901234567890 6.02214076e+23}")
	launch(t, "c.json", `{"n": -20.0}`, decoding(&got))
	testutil.Equal(t, got.N, -20)
}

func TestAKeyThatNothingReadsIsLoggedOnce(t *testing.T) {
	const text = `defaults: &d
  port: 1
  prot: 2
servers: [*d, {<<: *d}]
DEBUG: true
lisenPort: 80
skipped: 1
extra: {any: {thing: 1}}
byID: {1: a}
pair: [1, 2, 3]
Name: lost
name: kept
secondPart: 1
`
	output := launch(t, "c.yaml", text, func(ctx *vertigo.Context) error {
		defer deploy.StopSelf(ctx)
		return errors.Join(ctx.Config(new(settings)), vertigo.Sleep(ctx, time.Millisecond), ctx.Config(new(struct{ SecondPart int })))
	}, "-instances", "3")
	testutil.Equal(t, strings.Count(output, "level=WARN"), 5)
	testutil.Has(t, output, "key=servers[0].prot", "c.yaml line=3", "key=lisenPort", "c.yaml line=6", "key=skipped", "key=pair[2]", "key=Name")

	testutil.Equal(t, strings.Count(launch(t, "c.yaml", text, decoding(new(map[string]any))), "WARN"), 0)
	testutil.Has(t, launch(t, "c.json", "{\n\"a\\nb\": \"<\\u00e9>\"}", decoding(new(settings))), `key="a\nb"`, "c.json line=2")
	testutil.Has(t, launch(t, "c.yaml", text, func(ctx *vertigo.Context) error { deploy.StopSelf(ctx); return nil }),
		"nothing has read the configuration")

	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, "k%d: 1\n", i)
	}
	output = launch(t, "c.yaml", many.String(), decoding(new(settings)))
	testutil.Equal(t, strings.Count(output, "WARN"), 21)
	testutil.Has(t, output, "count=980")
}

func TestAFileThatExpandsOrNestsTooFarIsRefused(t *testing.T) {
	var keys, chain, directives strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&keys, "key%d: 1,", i)
		fmt.Fprintf(&chain, "a%d: &a%[1]d [*a%d]\n", i+1, i)
		fmt.Fprintf(&directives, "%%TAG !t%d! tag:a\n", i)
	}
	for _, c := range [][2]string{
		{"a: &a " + strings.Repeat("x", 16_000) + "\nb: [" + strings.Repeat("*a, ", 4000) + "]", "line 2: aliasing"},
		{"a: &a {" + keys.String() + "}\nb: [" + strings.Repeat("{<<: *a}, ", 4000) + "]", "line 2: aliasing"},
		{strings.Repeat("{<<: ", 900) + "{" + keys.String() + "}" + strings.Repeat("}", 900), "limit of 8 MiB"},
		{"a0: &a0 1\n" + chain.String(), "line 1001: the depth"},
		{strings.Repeat("[", 2000) + strings.Repeat("]", 2000), "depth"},
		{"a: &a [*a]", "contains itself"},
		{"a: &a {<<: *a}", "contains itself"},
		{"a: {<<: 1}", "can be merged"},
		{"a: !!binary /w==", "UTF-8"},
		{directives.String() + "---\na: 1", "%TAG"},
		{"%TAG ! " + strings.Repeat("x", 16_000) + "\n---\n[" + strings.Repeat("!a b, ", 4000) + "]", "%TAG"},
		{strings.Repeat("- 1\n", 2000) + "- 'open\n" + strings.Repeat("- 1\n", 2000), "line 2001"},
	} {
		code, output := runWith(t, "c.yaml", c[0])
		testutil.Equal(t, code, launcher.ExitUsage)
		testutil.Has(t, fmt.Sprintf("%.500s", output), c[1])
	}
}
