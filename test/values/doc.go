// Package values tests, through the public API and with generated types, what becomes of users' values in entities
// and shared maps: that each reads back equal or is refused, and that a field can be added and rolled back.
//
// Kinds and maps are generic, so the types must be compiled. Package source writes a program from a seed, and that
// calls package check, which makes the values and judges them with package oracle. To try other types and values:
//
//	go test ./test/values -v -seed 7
package values
