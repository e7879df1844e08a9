//go:build released

package main

import (
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var recentOptions []deploy.Option

func inGroup(string) eventbus.ConsumeOption { panic("the release has no consumer groups") }
