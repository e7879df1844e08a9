// Package handover tests the moves of a durable kind's keys among three nodes, in virtual time, on a link and a store
// that delay, lag and fail.
//
//	go test ./test/handover                          # each scripted case, and a few random scripts
//	go test ./test/handover -run Random -seed 17 -v  # one seed
//	go test ./test/handover -seed 100 -seeds 500     # many
//
// A seed fixes the script, the load, the delays, the lag and the ids of leases. Delays are drawn to the nanosecond, so
// that few events share an instant. But Go still chooses among the goroutines that are ready at one instant, and the order of a
// map, and the jitter of a retry is not seeded. Two runs of a seed may therefore part, and a failure may need -count to show again.
//
// A frozen node is one whose link, store and callers stand still. Its timers go on, as those of a stopped process do not.
package handover
