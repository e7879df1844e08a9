//go:build !(linux || darwin || freebsd || netbsd || openbsd || dragonfly)

package embedded

import "os"

func tryLock(*os.File) bool { return true }
func unlock(*os.File)       {}
