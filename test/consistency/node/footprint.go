package main

import (
	"path/filepath"
	"runtime"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

// lingerLimit is how long goroutines get to end after the close. Only a node that leaks waits so long.
const lingerLimit = 30 * time.Second

// noteFootprint runs a node, which returns what it held just before it closed, and notes what that has left.
func noteFootprint(name, dir string, run func() (control.Usage, error)) error {
	footprints, err := linefile.Open[control.Footprint](filepath.Join(dir, control.FootprintsFile))
	if err != nil {
		return err
	}
	earlier := goleak.IgnoreCurrent()
	began := time.Now()
	held, err := run()
	if err != nil {
		return err
	}
	closed := time.Now()
	f := control.Footprint{Node: name, Lived: closed.Sub(began), Open: held}
	left := goleak.Find(earlier)
	for left != nil && time.Since(closed) < lingerLimit {
		left = goleak.Find(earlier)
	}
	if left != nil {
		f.Left = left.Error()
	}
	runtime.GC() // with that of usage, this empties each sync.Pool
	f.Closed = usage()
	footprints.Append(f)
	return nil
}

func usage() control.Usage {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return control.Usage{Goroutines: runtime.NumGoroutine(), Heap: memory.HeapAlloc}
}
