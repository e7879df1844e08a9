package instance

import (
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/option"
)

// Settings are a deployment's options as plain data.
type Settings struct {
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

// Draft is the settings while options change them. Package deploy defines on it the type that its Option takes, so
// it has no exported field or method. It is an alias because the constraint of Apply needs an underlying type.
type Draft = struct{ settings Settings }

// SettingsIn returns the settings for an option to change.
func SettingsIn(d *Draft) *Settings { return &d.settings }

// Defaults are the settings of a deployment that is given no option. They never change.
var Defaults = Settings{Instances: 1}

// Apply returns the inherited settings as changed by opts, which are of type deploy.Option.
func Apply[S ~Draft, O ~func(*S) error](inherited Settings, opts []O) (Settings, error) {
	// A replacement that is given one kind of placement drops the other kind, which it inherited.
	s := inherited
	s.Kind, s.LoopGroup = core.EventLoop, ""
	draft := S(Draft{s})
	if err := option.Apply(&draft, opts); err != nil {
		return Settings{}, err
	}
	s = Draft(draft).settings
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
