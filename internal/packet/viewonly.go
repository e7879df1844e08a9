package packet

import "errors"

// ViewOnlyHeader marks a request that the host refuses with ErrNotView unless its method is a view. Its value is ignored.
// It is a header so that a node of release 3dac072 passes over it. Whoever sets it can only get less by that.
const ViewOnlyHeader = "vertigo-view-only"

// ErrNotView is the refusal of a request that has ViewOnlyHeader.
var ErrNotView = errors.New("the request may only read, and its method is not served as a view")
