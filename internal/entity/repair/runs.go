package repair

import "errors"

// ErrNotNow is matched by the refusal of a workflow's run that is in no state for a call, such as a Retry after its end.
var ErrNotNow = errors.New("the run is in no state for that")
