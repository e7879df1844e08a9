// Package docs checks the README and the manual against the code.
package docs
