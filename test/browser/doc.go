// Package browser tests the pages and the bridge in real Chromium. Each test sets up a server, and runs a script
// of this directory against it.
//
// The tests need Chromium, Node.js 20 and "npm install" in this directory, and are skipped without them unless
// VERTIGO_REQUIRE_BROWSER is set. VERTIGO_CHROMIUM names the browser if it is not on the PATH, and
// VERTIGO_SCREENSHOTS a directory for pictures of the pages.
package browser
