package admin

import (
	_ "embed" // for the page's files

	"github.com/vertigo/vertigo/internal/livepage"
)

var (
	//go:embed page/admin.css
	style string
	//go:embed page/api.js
	apiScript string
	//go:embed page/parts.js
	partsScript string
	//go:embed page/views.js
	viewsScript string
	//go:embed page/panel.js
	panelScript string
)

// panel is what the live page gains. Its script is one block, so that its names cannot clash with the page's.
func panel() livepage.Extension {
	return livepage.Extension{Style: style, Script: "{\n" + apiScript + partsScript + viewsScript + panelScript + "}\n"}
}

// servePage gives the live page's handler the path that it would see at the root.
func (c *call) servePage() error {
	r := c.r.Clone(c.r.Context())
	r.URL.Path, r.URL.RawPath = "/"+c.route.path, ""
	c.live.ServeHTTP(c.w, r)
	return nil
}
