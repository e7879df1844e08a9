// Package stress tests the scheduler, the servers, supervision and stopping together, on real sockets.
package stress
