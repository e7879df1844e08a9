package stats

import (
	"os"
	"strings"
	"sync"
)

// maxHostBytes keeps a name small enough to go with every commit.
const maxHostBytes = 64

// HostName returns the name of this machine, or "" if the system does not give it.
var HostName = sync.OnceValue(func() string {
	name, _ := os.Hostname() // it is only for people to read
	return HostOf([]byte(name))
})

// HostOf makes a host's name fit to be kept and shown.
func HostOf(name []byte) string {
	return strings.ToValidUTF8(string(name[:min(len(name), maxHostBytes)]), "")
}
