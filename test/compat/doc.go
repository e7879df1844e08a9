// Package compat tests that nodes of the released code and of this tree work in one cluster. It builds the
// program in ./node against each, and runs them as processes.
package compat
