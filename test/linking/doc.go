// Package linking tests that a program links only the large dependencies that it asks for.
package linking
