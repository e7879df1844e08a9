// Package operations follows docs/operations.md as an operator would. It gives the page's commands to bash, which starts
// real nodes and reaches them with curl alone, and compares what they print with the page.
//
// It cannot run the page's Kubernetes and systemd files, or the kubectl and systemctl commands in its text: nothing checks
// those. The page's upgrade is between two copies of one build, so it proves the procedure and not that two versions agree.
package operations
