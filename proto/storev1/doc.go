// Package storev1 is version 1 of what Vertigo keeps in a store, generated from the .proto files beside it.
// Programs need it only to read a store without a runtime.
package storev1

//go:generate go -C ../generate run . ../storev1
