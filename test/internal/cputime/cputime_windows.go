package cputime

import (
	"syscall"
	"time"
)

// Used returns the processor time that the process has used, plus a constant.
func Used() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	process, err := syscall.GetCurrentProcess()
	if err == nil {
		err = syscall.GetProcessTimes(process, &created, &exited, &kernel, &user)
	}
	if err != nil {
		panic(err) // a process may always ask about itself
	}
	return time.Duration(kernel.Nanoseconds() + user.Nanoseconds())
}
