// Package named tells the test kit what a kind or a method of package entity stands for, which that does not export.
package named

// Target is a kind, or one of its methods.
type Target struct {
	Kind     string
	Method   string // empty for the whole kind
	Volatile bool
	Err      error // why it cannot be used, or nil
}

// Of is set by package entity. It reports false for a value that is neither a Kind nor a Method.
var Of func(value any) (Target, bool)
