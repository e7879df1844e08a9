//go:build firstrelease

package main

import (
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

// The first release has no consumer groups, so nothing is sent to one.
const lastKind = control.News

var groupOptions []eventbus.ConsumeOption
