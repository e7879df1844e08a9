// Package option applies functional options to settings.
package option

import "errors"

// Apply runs options on settings, in order, up to the first that is nil or fails.
func Apply[S any, O ~func(*S) error](settings *S, opts []O) error {
	for _, opt := range opts {
		if opt == nil {
			return errors.New("an option is nil")
		}
		if err := opt(settings); err != nil {
			return err
		}
	}
	return nil
}
