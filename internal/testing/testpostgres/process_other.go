//go:build !linux

package testpostgres

import "syscall"

// attributes change the user only on Linux. Elsewhere initdb tells root to run the tests as somebody else.
func (*account) attributes() *syscall.SysProcAttr { return nil }
