package child

import (
	"cmp"
	"syscall"
)

// attributes have the kernel end the child if this process is killed, or a test panics.
func (c Command) attributes() *syscall.SysProcAttr {
	var attributes syscall.SysProcAttr
	if c.Attributes != nil {
		attributes = *c.Attributes
	}
	attributes.Pdeathsig = cmp.Or(c.Farewell, syscall.SIGKILL)
	return &attributes
}
