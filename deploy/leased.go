package deploy

import (
	std "context"

	"github.com/vertigo/vertigo/internal/instance"
)

func init() {
	instance.DeployNamed = func(ctx std.Context, name string, configure instance.Configure) (instance.Deployment, error) {
		d, err := deployNamed(ctx, name, configure)
		if err != nil {
			return nil, err
		}
		return leased{d, name}, nil
	}
}

// leased is a deployment that runs under a failover lease, with the methods that only package ha may call.
type leased struct {
	*Deployment
	name string // as deployed; Name changes if the program replaces the verticle itself
}

func (d leased) Failure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current.cause
}

func (d leased) Replace(ctx std.Context, configure instance.Configure) (stopOld func() error, _ error) {
	old, err := d.startSuccessor(ctx, d.manager.factories.source(d.name), configure)
	if err != nil {
		return nil, err
	}
	return func() error { return d.stopGenerations(std.Background(), []*generation{old}, false) }, nil
}
