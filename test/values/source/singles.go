package source

import (
	"fmt"
	"strings"
)

// single is a type, and the text that declares it. One that is not doubtful plainly survives JSON or protobuf.
type single struct {
	name, text string
	doubtful   bool
}

// doubts are types that may be refused, or whose plain values may be. A field that is at fault is named Odd.
var doubts = []string{
	"parts.Rounded", "parts.Folded", "parts.WriteOnly", "parts.Shouted", "parts.Computed", "map[string]parts.Note",
	"map[parts.Folded]int", "map[parts.Shouted]int", "map[float64]int", "map[bool]int", "map[[2]int]int",
	"complex128", "chan int", "func()", "error",
	"*testproto.Open", "*testproto.Hybrid", "*testproto.Opaque", "testproto.Opaque",
	"struct{ *testproto.Opaque }", "struct{ *testproto.Flat; odd int }",
	"struct{ Even int; odd string }", "struct{ time.Time; Odd int }", "struct{ parts.Label; Odd int }",
	"struct{ Odd int `json:\"odd\"`; Odder int `json:\"odd\"` }", "struct{ OddInner; Odd int }",
	"struct{ OddInner; OddTwin }", "struct{ *OddEmpty }", "struct{ *oddHidden }",
}

// doubtsNeed is what some of the doubts embed.
const doubtsNeed = `type OddInner struct{ Odd string }
type OddTwin struct{ Odd bool }
type OddEmpty struct{ Odd int ` + "`json:\",omitempty\"`" + ` }
type oddHidden struct{ Odd int }
`

// singles has each doubt once, and alone in its type, because one refusal would hide the lack of another.
func (g *generator) singles() (all []single) {
	alias := func(typ string, doubtful bool) {
		name := g.name("T")
		all = append(all, single{name, fmt.Sprintf("type %s = %s\n", name, typ), doubtful})
	}
	for _, typ := range []string{"*testproto.Open", "*testproto.Hybrid", "*testproto.Opaque", "testproto.Opaque", "any"} {
		alias(typ, false)
	}
	for range 4 {
		alias(g.wrap(g.pick(leaves...)), false)
	}
	alias("parts.Computed", true)
	alias("parts.WriteOnly", true)
	for range 16 {
		name, text := g.structure("T", 2, "")
		all = append(all, single{name, text, false})
	}
	for _, doubt := range doubts {
		name, text := g.structure("T", g.IntN(2), g.field("Odd", g.wrap(doubt)))
		all = append(all, single{name, text, true})
	}
	return all
}

// structure declares a struct, with others inside it to that depth. The innermost has the extra line.
func (g *generator) structure(prefix string, depth int, extra string) (name, text string) {
	name = g.name(prefix)
	// A field that is always written brings back a pointer by which the struct is embedded.
	fields := "\t" + g.name("F") + " int\n"
	for range 1 + g.IntN(3) {
		fields += g.leaf(g.name("F"))
	}
	field := g.name("F")
	switch g.IntN(8) {
	case 0:
		fields += fmt.Sprintf("\t%s %s `json:\"-\"`\n", field, g.pick("string", "func()", "parts.WriteOnly"))
	case 1:
		fields += g.field(field, g.pick("*", "[]", "map[string]")+name)
	case 2:
		fields += fmt.Sprintf("\t%s int\n\t%[1]sx string `json:%q`\n", field, strings.ToLower(field))
	}
	if depth == 0 {
		return name, declare(name, fields+extra)
	}
	prefix = g.pick("T", "T", "t")
	inner, text := g.structure(prefix, depth-1, extra)
	switch {
	case g.IntN(2) == 0:
		fields += g.field(g.name("F"), g.wrap(inner))
	case prefix == "T":
		fields += "\t" + g.pick("", "*") + inner + "\n"
	default: // encoding/json cannot set an embedded pointer to an unexported struct
		fields += "\t" + inner + "\n"
	}
	return name, declare(name, fields) + text
}
