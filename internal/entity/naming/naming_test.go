package naming_test

import (
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

func TestTheRulesAreThoseOfEntities(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		accepts := func(kind, key string) bool {
			return entity.NewMethod[int, int](entity.NewKind[int](kind), "add").Send(r.Ctx, key, 1) == nil
		}
		for _, size := range []int{0, 1, naming.MaxName, naming.MaxName + 1, naming.MaxKey, naming.MaxKey + 1} {
			for _, text := range []string{strings.Repeat("x", size), strings.Repeat("\xff", size)} {
				testutil.Equal(t, naming.CheckName("kind", text, naming.MaxName) == nil, accepts(text, "key"))
				testutil.Equal(t, naming.CheckKey(text) == nil, accepts("kind", text))
			}
		}
		testutil.Is(t, naming.CheckKey(""), entity.ErrInvalid)
	}, vertigo.WithStore(store.Memory()))
}
