package main

import (
	"syscall"
	"time"
)

// cpuTime returns the processor time that the process has used, plus a constant.
func cpuTime() time.Duration {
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
