package server

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
)

// endpoint is an address as it was asked for. Listeners with equal endpoints share a socket, unless it is private.
type endpoint struct {
	network, address string
	shareAs          string
	private          bool // port 0 with no name to share it under
}

func (e endpoint) Network() string { return e.network }
func (e endpoint) String() string  { return e.address }

func endpointOf(addr, shareAs string) (endpoint, error) {
	e := endpoint{network: "tcp", address: addr, shareAs: shareAs}
	freePort := false
	if path, ok := strings.CutPrefix(addr, "unix:"); ok || filepath.IsAbs(addr) {
		if path = strings.TrimPrefix(path, "//"); path == "" {
			return e, errors.New("the socket's path is empty")
		}
		e.network, e.address = "unix", filepath.Clean(path)
	} else {
		_, port, err := net.SplitHostPort(addr)
		if err != nil {
			return e, fmt.Errorf(`an address is "host:port", or "unix:" and a path: %w`, err)
		}
		freePort = strings.Trim(port, "0") == ""
	}
	if shareAs != "" && !freePort {
		return e, errors.New("ShareAs needs port 0; any other address is shared as it is")
	}
	e.private = freePort && shareAs == ""
	return e, nil
}
