package source

import (
	"fmt"
	"strings"
)

// pair is a type as two releases declare it. In each struct, the field Mark tells one value from another, Leaf and
// Inner are in both releases, New is only in the second, and Price has another name in JSON or number in protobuf.
type pair struct {
	name, before, after string
	renamed             bool
}

var (
	holders = []string{
		"%s", "*%s", "[]%s", "[]*%s", "[2]%s", "map[string]%s", "map[int8]*%s", "map[string][]%s", "parts.Box[%s]", embedded,
	}
	// lookAlikes have a value that is set and looks like zero in JSON, or a zero that does not.
	lookAlikes = []string{"*int", "*bool", "*string", "any", "time.Time", "[2]int", "parts.Money", "parts.Label", "[]int", "*struct{}"}
)

const (
	embedded    = ""
	unmarshaler = "func (v *%s) UnmarshalJSON(data []byte) error { type bare %[1]s; return json.Unmarshal(data, (*bare)(v)) }\n"
)

func (g *generator) pairs() (all []pair) {
	for _, version := range []string{"Added", "Renumbered", "Retyped"} {
		name := g.name("P")
		alias := "type " + name + " = *testproto.Order"
		all = append(all, pair{name, alias + "\n", alias + version + "\n", version != "Added"})
	}
	all = append(all, g.pair(nil, false, true), g.pair(nil, true, true))
	for _, holder := range holders {
		all = append(all, g.pair([]string{holder}, false, true))
		all = append(all, g.pair([]string{g.pick(holders...), holder}, false, true))
		all = append(all, g.pair([]string{holder}, true, true))
	}
	return all
}

// pair declares a struct that holds another by the first of the holders, and so on. A rename is in the innermost.
func (g *generator) pair(through []string, renamed, mayUnmarshal bool) pair {
	p := pair{name: g.name("P"), renamed: renamed}
	common := g.field(g.name("Mark"), "int64") + g.leaf(g.name("Leaf"))
	var inner pair
	if len(through) > 0 {
		// An embedded struct's unmarshaler would take the place of its holder's.
		inner = g.pair(through[1:], renamed, through[0] != embedded)
		common += g.hold(through[0], inner.name)
	}
	var only, added string
	switch {
	case renamed && len(through) == 0:
		price := g.name("Price")
		only = fmt.Sprintf("\t%s %s `json:\"cost\"`\n", price, g.pick(g.pick(leaves...), g.pick(lookAlikes...)))
		only = strings.Replace(only, " struct{} ", " int ", 1) // which can be set
		added = strings.Replace(only, "cost", "charge", 1)
	case !renamed && (len(through) == 0 || g.IntN(2) == 0):
		added = g.leaf(g.name("New")) + g.field(g.name("New"), g.pick(lookAlikes...))
	}
	p.before = declare(p.name, common+only) + inner.before
	p.after = declare(p.name, added+common) + inner.after
	if mayUnmarshal && g.IntN(5) == 0 {
		method := fmt.Sprintf(unmarshaler, p.name)
		p.before += method
		p.after += g.pick("", method)
	}
	return p
}

// hold returns the lines by which a struct holds another. Two fields of one type let a value move between them.
func (g *generator) hold(holder, inner string) (lines string) {
	if holder == embedded {
		return "\t" + inner + "\n"
	}
	for range 1 + g.IntN(2) {
		lines += g.field(g.name("Inner"), fmt.Sprintf(holder, inner))
	}
	return lines
}
