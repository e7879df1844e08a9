//go:build !firstrelease

package main

import (
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

// recentOptions are those that the first release lacks.
var recentOptions = []deploy.Option{deploy.Serial(), deploy.TaskLimit(7 * time.Second), deploy.DrainWait(time.Second)}

func inGroup(name string) eventbus.ConsumeOption { return eventbus.Group(name) }
