//go:build !unix

package child

import "os"

var freezeSignal, resumeSignal os.Signal
