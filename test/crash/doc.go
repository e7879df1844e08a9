// Package crash kills examples/auction with SIGKILL under load, again and again, and checks that nothing which it
// acknowledged is lost or done twice. It checks the same while three nodes are upgraded from the last release, one
// at a time, rolled back, and then given an index, and that a workflow's step which keeps ending its process is parked.
// For a longer run of kills:
//
//	go test ./test/crash -run TestKills -v -kills 100 -seed 7
package crash
