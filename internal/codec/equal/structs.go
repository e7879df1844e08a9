package equal

import (
	"reflect"
	"sync"

	"github.com/vertigo/vertigo/internal/codec/layout"
)

// structType is what a comparison needs to know of a struct, which reflection is slow to tell.
type structType struct {
	fields      []reflect.StructField // that are compared
	isMessage   bool
	allExported bool
}

var structTypes sync.Map // from reflect.Type to *structType

func structOf(t reflect.Type) *structType {
	if known, ok := structTypes.Load(t); ok {
		return known.(*structType)
	}
	s := &structType{isMessage: layout.IsMessage(t), allExported: true}
	for f := range t.Fields() {
		s.allExported = s.allExported && f.IsExported()
		if f.Name != "_" && f.Tag.Get("json") != "-" && !isLock(f.Type) {
			s.fields = append(s.fields, f)
		}
	}
	structTypes.Store(t, s)
	return s
}

func isLock(t reflect.Type) bool {
	return t.PkgPath() == "sync" && (t.Name() == "Mutex" || t.Name() == "RWMutex" || t.Name() == "Once")
}
