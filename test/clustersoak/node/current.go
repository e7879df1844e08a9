//go:build !firstrelease

package main

import (
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

const lastKind = control.Grouped

var groupOptions = []eventbus.ConsumeOption{eventbus.Group("soak")}
