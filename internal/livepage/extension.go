package livepage

import (
	"context"
	"net/http"
)

// Extension is what another package adds to the live page. Each part follows the page's own.
type Extension struct{ Style, Script string }

// Extended is inspect.Handler for a page that has an extension. Package inspect sets it, since to export the function
// would give it to users too.
var Extended func(ctx context.Context, with Extension) (http.Handler, error)
