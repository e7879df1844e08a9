package inspect

import (
	std "context"
	"errors"
	"fmt"
	"net/http"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

var (
	errStarting = errors.New("the node is still starting")
	errClosing  = errors.New("the runtime is closing")
)

// Ready returns nil if the runtime that ctx derives from can serve, and else every reason why not: the launcher is
// still deploying, Close has begun, NATS is out of reach, the store takes no commits, or the lease on it is lost.
// It is about this node alone, and notices an outage within 5 s even if the node is idle.
//
// It may be called often. Mostly it only reads what the node knows. A disk store is tried with a small write, at
// most once a second, for which Ready waits as any call does in a task, and for 4 s at most.
func Ready(ctx std.Context) error {
	owner, err := core.From(ctx)
	if err != nil {
		return err
	}
	return ready(ctx, owner.Runtime())
}

func ready(ctx std.Context, rt *core.Runtime) error {
	storeErr := storeclient.Health(ctx, rt) // first, since it may wait and the rest would be stale
	var reasons []error
	if rt.Starting.Load() {
		reasons = append(reasons, errStarting)
	}
	if rt.Closing() {
		reasons = append(reasons, errClosing)
	}
	cluster := peers.Of(rt)
	if cluster != nil && !cluster.Connected() {
		reasons = append(reasons, peers.ErrDisconnected)
	}
	return errors.Join(append(reasons, storeErr)...)
}

// live fails only for what a restart would mend. An outage is no such thing, and nor is a slow start or a drain.
func live(rt *core.Runtime) error {
	if rt.Closed() {
		return core.ErrClosed
	}
	return storeclient.Broken(rt)
}

// answerProbe gives 200, or 503 with a line for each reason.
func answerProbe(w http.ResponseWriter, reasons error) {
	if reasons != nil {
		http.Error(w, reasons.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = fmt.Fprintln(w, "ok") // it fails only if the prober has gone
}
