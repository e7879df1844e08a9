// Package container has the generic collections that the standard library lacks.
package container
