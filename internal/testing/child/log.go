package child

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// Log is a writer that keeps a child's output, and can be read while the child runs. Its zero value is empty.
type Log struct {
	mu    sync.Mutex
	text  strings.Builder
	grown chan struct{} // made by whoever waits, and closed by the next Write
}

func (l *Log) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return l.text.Write(b)
}

// String returns all that has been written.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until the whole text matches. It fails if writer ends first, or after limit.
func (l *Log) Await(writer *Process, limit time.Duration, matches func(text string) bool) error {
	timeout := time.After(limit)
	for {
		text, grown := l.watch()
		if matches(text) {
			return nil
		}
		select {
		case <-grown:
		case <-timeout:
			return fmt.Errorf("%v have passed", limit)
		case <-writer.Exited():
			if matches(l.String()) {
				return nil
			}
			return errors.New("the process has ended")
		}
	}
}

// watch returns the text so far, and a channel that is closed when there is more.
func (l *Log) watch() (string, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.text.String(), l.grown
}
