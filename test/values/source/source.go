// Package source writes a program that declares types, made from a seed, and hands them to package check.
// A field's name tells check what the field is for, and its number makes it easy to find in an error.
package source

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Folder is where in the module the program must be compiled.
const Folder = "test/values/generated"

const module = "github.com/vertigo/vertigo/"

const imports = `
import (
	"encoding/json"
	"math/big"
	"net/netip"
	"time"

	"` + module + `internal/testing/testproto"
	"` + module + `test/values/check"
	"` + module + `test/values/parts"
)

var _ = []any{json.Valid, big.NewInt, netip.Addr{}, time.Now, testproto.Open{}, parts.Money{}}
`

const mainFile = `package main

import (
	"` + module + `test/values/check"
	"` + module + Folder + `/after"
	"` + module + Folder + `/before"
	"` + module + Folder + `/single"
)

func main() { check.Main(%d, []check.Case{
%s}, []check.Pair{
%s}) }
`

// Program returns the text of each file, by its path in Folder. The two types of a pair are in two packages, so that
// they have the same names, as in two releases.
func Program(seed uint64) map[string]string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	var cases, pairs, single, before, after strings.Builder
	for _, c := range g.singles() {
		single.WriteString(c.text + instantiate(c.name))
		fmt.Fprintf(&cases, "{Type: single.Of%s, Name: %[1]q, Doubtful: %t, Source: %q},\n", c.name, c.doubtful, c.text)
	}
	for _, p := range g.pairs() {
		before.WriteString(p.before + instantiate(p.name))
		after.WriteString(p.after + instantiate(p.name))
		fmt.Fprintf(&pairs, "{Old: before.Of%s, New: after.Of%[1]s, Name: %[1]q, Renamed: %t, Source: %q},\n",
			p.name, p.renamed, "// old\n"+p.before+"// new\n"+p.after)
	}
	return map[string]string{
		"main.go":         fmt.Sprintf(mainFile, seed, &cases, &pairs),
		"single/types.go": "package single\n" + imports + doubtsNeed + single.String(),
		"before/types.go": "package before\n" + imports + before.String(),
		"after/types.go":  "package after\n" + imports + after.String(),
	}
}

// instantiate is written beside each type, since that is slow to compile, and packages compile in parallel.
func instantiate(name string) string { return fmt.Sprintf("var Of%s = check.Of[%[1]s]()\n", name) }

type generator struct {
	*rand.Rand
	names int
}

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprintf("%s%04d", prefix, g.names)
}

func (g *generator) pick(from ...string) string { return from[g.IntN(len(from))] }

// leaves plainly survive JSON, as does a wrapper around whatever does. Those that are quotable can be tagged "string".
var (
	quotable = []string{"bool", "int8", "int64", "uint64", "float32", "float64", "string", "*int", "json.Number"}
	leaves   = append([]string{
		"any", "map[string]any", "[]byte", "[3]byte", "struct{}", "time.Time", "time.Duration", "json.RawMessage", "*big.Int",
		"netip.Addr", "parts.Money", "parts.Label", "*parts.Note", "*testproto.Flat",
	}, quotable...)
	wrappers = []string{
		"*%s", "**%s", "[]%s", "*[]%s", "[2]%s", "map[string]%s", "*map[string]%s", "map[int8]%s", "map[uint64]%s",
		"map[parts.Label]%s", "map[time.Time]%s", "parts.Box[%s]", "parts.Tree[%s]",
	}
)

// wrap puts a type in none or some of the wrappers.
func (g *generator) wrap(typ string) string {
	for range g.IntN(5) / 2 {
		typ = fmt.Sprintf(g.pick(wrappers...), typ)
	}
	return typ
}

// field returns a line of a struct, with a tag that loses nothing.
func (g *generator) field(name, typ string) string {
	tag := g.pick("", strings.ToLower(name)) + g.pick("", "", ",omitempty", ",omitzero")
	return fmt.Sprintf("\t%s %s `json:%q`\n", name, typ, tag)
}

// leaf returns a line of a struct, whose type has no generated struct in it.
func (g *generator) leaf(name string) string {
	if g.IntN(8) == 0 {
		return fmt.Sprintf("\t%s %s `json:\",string\"`\n", name, g.pick(quotable...))
	}
	return g.field(name, g.wrap(g.pick(leaves...)))
}

func declare(name, fields string) string { return "type " + name + " struct {\n" + fields + "}\n" }
