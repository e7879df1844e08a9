// Package crash kills examples/auction with SIGKILL under load, again and again, and checks that nothing which it
// acknowledged is lost or done twice. For a longer run:
//
//	go test ./test/crash -run TestKills -v -kills 100 -seed 7
package crash
