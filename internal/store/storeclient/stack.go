package storeclient

// growStack gives a new goroutine the stack that a backend's call needs. Growing it now copies next to nothing, while
// growing it from deep in that call copies all its frames, several times over.
//
//go:noinline
func growStack() {
	var frame [24 << 10]byte
	keep(&frame)
}

//go:noinline
func keep(*[24 << 10]byte) {}
