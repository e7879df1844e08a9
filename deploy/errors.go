package deploy

import "errors"

// join is errors.Join, but flat. Errors that are nested as deep as the tree is would have their text copied at each level.
func join(errs ...error) error {
	var flat []error
	for _, err := range errs {
		if several, ok := err.(*stopErrors); ok { //nolint:errorlint // only a list of our own
			flat = append(flat, several.all...)
		} else if err != nil {
			flat = append(flat, err)
		}
	}
	if flat == nil {
		return nil
	}
	return &stopErrors{flat}
}

// stopErrors is used by pointer, so that errors can still be compared.
type stopErrors struct{ all []error }

func (e *stopErrors) Error() string { return errors.Join(e.all...).Error() }

func (e *stopErrors) Unwrap() []error { return e.all }
