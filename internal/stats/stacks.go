package stats

import "runtime"

// AllStacks dumps every goroutine, up to 64 MiB of them. It is Go's only way to see the stack of another.
func AllStacks() []byte {
	for size := 1 << 18; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size || size >= 64<<20 {
			return buf[:n]
		}
	}
}
