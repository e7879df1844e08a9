// Package tmpfs gives a test on Linux a small file system to fill.
package tmpfs
