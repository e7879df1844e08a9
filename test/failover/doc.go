// Package failover tests a cluster of real processes on three NATS servers, while they are killed and cut off.
package failover
