// Package tutorial follows docs/tutorial.md as a reader would. It checks that the page's files are the packages in
// examples/tutorial, runs the page's commands against real processes, and compares what they print with the page.
package tutorial
