package deploy

import "errors"

// join is errors.Join for errors that are passed up a tree. Each level only points to those below it, and
// the whole reads as one flat list, so neither the errors nor their text are copied at each level.
func join(errs ...error) error {
	var parts []error
	for _, err := range errs {
		if err != nil {
			parts = append(parts, err)
		}
	}
	if parts == nil {
		return nil
	}
	return &stopErrors{parts}
}

// stopErrors never changes. It is used by pointer, so that errors can still be compared.
type stopErrors struct{ parts []error }

func (e *stopErrors) Error() string { return errors.Join(e.Unwrap()...).Error() }

func (e *stopErrors) Unwrap() []error { return e.appendTo(nil) }

func (e *stopErrors) appendTo(flat []error) []error {
	for _, err := range e.parts {
		if several, ok := err.(*stopErrors); ok { //nolint:errorlint // only a list of our own
			flat = several.appendTo(flat)
		} else {
			flat = append(flat, err)
		}
	}
	return flat
}
