package jsontree_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/vertigo/vertigo/internal/codec/jsontree"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func FuzzATreeIsWrittenAsItWasRead(f *testing.F) {
	for _, text := range []string{`1`, ` [ ] `, `{"a\"]" : [1e3, "\\", {}], "":null}`, `{"a":}`, ``, "[\n\ttrue\r]"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want bytes.Buffer
		err := json.Compact(&want, data)
		tree := jsontree.Parse(data)
		testutil.Equal(t, tree == nil, err != nil)
		if tree != nil {
			testutil.Equal(t, string(tree.Append(nil, nil)), want.String())
		}
	})
}

func TestMembersAreFoundByTheirDecodedNames(t *testing.T) {
	for _, size := range []int{1, 100} {
		object := jsontree.Parse([]byte(`{"\u003cb\u003e":0}`))
		for i := range size {
			object.Add(jsontree.Parse(fmt.Appendf(nil, `{"%d":%d}`, i, i)).Parts[0])
			testutil.Equal(t, object.Member(fmt.Sprint(i)).Text, fmt.Sprint(i))
		}
		testutil.Equal(t, object.Member("<b>").Text, "0")
		testutil.Equal(t, object.Member("absent") == nil, true)
		rest := object.Append(nil, func(member *jsontree.Value) bool { return member.Name != "0" })
		testutil.Equal(t, string(rest), `{"0":0}`)
	}
}
