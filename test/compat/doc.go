// Package compat tests that nodes of the last release and of this tree work in one cluster, and that those of the
// first release are refused. It builds the program in ./node against each, and runs them as processes. The one in ./disk
// passes a disk store between them.
package compat
