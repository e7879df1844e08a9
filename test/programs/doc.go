// Package programs generates workflows, and checks that crashes, reboots and failed commits change none of their
// results. It has only tests.
//
//	go test ./test/programs -seeds 5000   # more programs
//	go test ./test/programs -seed 17      # one that has failed
package programs
