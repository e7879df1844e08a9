package instance

import (
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/option"
)

// Settings are a deployment's options as plain data. It names a struct type that has no name of its own, so that
// package deploy can define on it the private type that its exported Option takes.
type Settings = struct {
	Instances int
	Kind      core.Kind
	LoopGroup string
	Config    []byte
	Serial    bool
	Limits    core.Limits
	Extras
}

// Extras are the settings that a core.Group does not keep, and that most deployments leave alone.
type Extras struct {
	Pool     string
	PoolSize int
	Policy   Policy
	Token    uint64 // the fencing token, for a deployment under a lease
}

// Defaults are the settings of a deployment that is given no option. They never change.
var Defaults = Settings{Instances: 1}

// Apply returns the inherited settings as changed by opts, which are of type deploy.Option.
func Apply[S ~Settings, O ~func(*S) error](inherited Settings, opts []O) (Settings, error) {
	// A replacement that is given one kind of placement drops the other kind, which it inherited.
	s := inherited
	s.Kind, s.LoopGroup = core.EventLoop, ""
	changed := S(s)
	if err := option.Apply(&changed, opts); err != nil {
		return Settings{}, err
	}
	s = Settings(changed)
	switch onPool, inGroup := s.Kind != core.EventLoop, s.LoopGroup != ""; {
	case onPool && inGroup:
		return Settings{}, fmt.Errorf("a worker runs on no loop, so it cannot be in the loop group %q", s.LoopGroup)
	case !onPool && !inGroup:
		s.Kind, s.LoopGroup = inherited.Kind, inherited.LoopGroup
	}
	if s.Serial && s.Kind == core.MultiThreadedWorker {
		return Settings{}, errors.New("a multi-threaded worker runs its tasks in parallel, so it cannot be Serial")
	}
	return s, nil
}

// SingleValueKey marks a context whose deployments have one verticle value and no way to make another.
type SingleValueKey struct{}
