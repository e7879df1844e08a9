package storeclient

// growStack gives a new goroutine the stack that a backend's call needs. Growing it now copies next to nothing, where
// growing it step by step from deep in that call took a tenth of a large store's time.
//
//go:noinline
func growStack() {
	var frame [24 << 10]byte
	keep(&frame)
}

//go:noinline
func keep(*[24 << 10]byte) {}
