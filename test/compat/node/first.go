//go:build firstrelease

package main

import (
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var recentOptions []deploy.Option

func inGroup(string) eventbus.ConsumeOption { panic("the first release has no consumer groups") }

func (*node) addEntityActions(map[string]action) {}
