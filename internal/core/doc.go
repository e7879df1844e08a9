// Package core manages the lifetime of a runtime and its contexts.
//
// A [Context] is one life of an instance. It owns its [Resource]s, and takes them through the [Phase]s of a
// stop. A [Runtime] has the contexts, and closes them.
package core
