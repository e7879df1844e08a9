// Package wirev1 is version 1 of what Vertigo's nodes send each other and store, generated from the
// .proto files beside it. Programs need it only to speak to a cluster without a runtime.
package wirev1

//go:generate go -C ../generate run . ../wirev1
