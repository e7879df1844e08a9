//go:build unix

package child

import (
	"os"
	"syscall"
)

var freezeSignal, resumeSignal os.Signal = syscall.SIGSTOP, syscall.SIGCONT
