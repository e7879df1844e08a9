// Package views lets package endpoint ask what package entity does not tell its users.
package views

import "github.com/vertigo/vertigo/internal/core"

// MayWrite reports whether a host in the runtime serves an entity.Method other than as a view. Package entity sets it.
var MayWrite func(rt *core.Runtime, method any) bool
