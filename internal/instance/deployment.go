package instance

import "context"

// DeployNamed is deploy.Named for package ha. Package deploy sets it as it is initialised.
var DeployNamed func(ctx context.Context, name string, configure Configure) (Deployment, error)

// Configure returns the settings of a new generation, given those that it inherits.
type Configure func(inherited Settings) (Settings, error)

// Deployment is a deploy.Deployment as package ha sees it.
type Deployment interface {
	Done() <-chan struct{}
	Undeploy(ctx context.Context) error
	// Failure returns the failure that ended the deployment, if one did. The error of a Stop is none.
	Failure() error
	// Replace is deploy.Replace with the verticle of the same name. It returns once the new instances have the
	// traffic, and the caller must then call stopOld.
	Replace(ctx context.Context, configure Configure) (stopOld func() error, err error)
}
