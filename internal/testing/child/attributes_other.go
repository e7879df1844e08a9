//go:build !linux

package child

import "syscall"

func (c Command) attributes() *syscall.SysProcAttr { return c.Attributes }
