package child

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Ports are taken in turn from below those of outgoing connections, so that none takes one during a restart.
const firstPort, ports = 10000, 5000

var (
	portOffset = rand.Int32N(ports)
	portsTried atomic.Int32
)

// FreeAddresses returns n loopback addresses, for children that must come back at the same ones.
func FreeAddresses(n int) (addrs []string, err error) {
	for range ports {
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstPort+(portOffset+portsTried.Add(1))%ports))
		if err != nil {
			continue
		}
		addrs = append(addrs, listener.Addr().String())
		if err = listener.Close(); err != nil || len(addrs) == n {
			return addrs, err
		}
	}
	return nil, fmt.Errorf("no port is free: %w", err)
}
