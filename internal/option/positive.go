package option

import (
	"fmt"
	"time"
)

// Positive sets a setting to n, and refuses, in the name of its option, an n that is not above zero.
func Positive[N int | int64 | time.Duration](name string, setting *N, n N) error {
	*setting = n
	if n <= 0 {
		return fmt.Errorf("%s must be positive, not %v", name, n)
	}
	return nil
}
