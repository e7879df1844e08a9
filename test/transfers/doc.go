// Package transfers explores money transfers between entities under crashes, replacements, reboots and failed
// commits. It has only tests.
package transfers
