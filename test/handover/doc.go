// Package handover tests the moves of a durable kind's keys among three nodes, in virtual time, on a link and a store
// that delay, lag and fail.
//
//	go test ./test/handover                          # each scripted case, and a few random scripts
//	go test ./test/handover -run Random -seed 17 -v  # one seed
//	go test ./test/handover -seed 100 -seeds 500     # many
//
// A seed fixes the script, the load, and the delay and lag of whatever happens at a given instant. Delays are drawn to
// the nanosecond, so that few events share one. But Go still chooses among the goroutines that are ready at an instant,
// and the order of a map, and the jitter of a retry is not seeded. So two runs of a seed mostly differ in detail, and a
// failure may need -count 10 to show again.
//
// A frozen node is one whose link, store and callers stand still. Its timers go on, unlike those of a stopped process.
package handover
