package stats

import (
	"cmp"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

// Frame is one call in the text of a stack.
type Frame struct {
	Function string
	Source   string // the file, a colon and the line
	Index    int    // of the text's line that names the function; the next one has the source
}

// These are the directories of Go's library and of this module, as stacks show them. The first is empty under -trimpath.
var (
	goRoot     = rootOf(strings.Fields, "strings/strings.go")
	moduleRoot = rootOf(AllStacks, "internal/stats/stacks.go")
)

func rootOf(function any, file string) string {
	f := runtime.FuncForPC(reflect.ValueOf(function).Pointer())
	source, _ := f.FileLine(f.Entry())
	return strings.TrimSuffix(source, file)
}

// UserFrames returns the calls of a stack that are the program's own, innermost first. If there are none, it
// returns those of its libraries other than Go's and this one.
func UserFrames(text string) []Frame {
	if !strings.Contains(text, "\n\t") {
		return nil
	}
	var own, libraries []Frame
	lines := strings.Split(text, "\n")
	for i, call := range lines[:len(lines)-1] {
		source, indented := strings.CutPrefix(lines[i+1], "\t")
		source, _, _ = strings.Cut(source, " +0x")
		open := strings.LastIndexByte(call, '(')
		if !indented || open < 0 || strings.HasPrefix(call, "created by ") || !strings.Contains(source, ".go:") {
			continue
		}
		// By file, since a closure that is inlined takes the name of its caller.
		frame := Frame{call[:open], source, i}
		switch inModule, ours := strings.CutPrefix(source, moduleRoot); {
		case ours && (strings.HasPrefix(inModule, "examples/") || strings.HasPrefix(inModule, "test/") || strings.Contains(inModule, "_test.go:")):
			own = append(own, frame)
		case ours || inGoRoot(source):
		case strings.Contains(source, "@v"):
			libraries = append(libraries, frame)
		default:
			own = append(own, frame)
		}
	}
	if own == nil {
		return libraries
	}
	return own
}

func inGoRoot(source string) bool {
	if goRoot != "" {
		return strings.HasPrefix(source, goRoot)
	}
	first, _, _ := strings.Cut(source, "/")
	return !strings.Contains(first, ".") && first != mainModuleRoot()
}

// mainModuleRoot returns the first element of the program's module path, which need not have a dot as others do.
var mainModuleRoot = sync.OnceValue(func() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	first, _, _ := strings.Cut(cmp.Or(info.Main.Path, info.Path), "/")
	return first
})
