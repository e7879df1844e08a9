package control

import "time"

// Usage is what a process holds after a collection.
type Usage struct {
	Goroutines int
	Heap       uint64
}

// Footprint is a line of FootprintsFile, which a node writes once it has closed.
type Footprint struct {
	Node         string
	Lived        time.Duration
	Open, Closed Usage
	Left         string `json:",omitempty"` // the stacks of goroutines that have outlasted the close
}
