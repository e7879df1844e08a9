package core

import "sync"

const maxServices = 8

type serviceSlot struct {
	once  sync.Once
	value any
}

// Service is a package's private key to its state in each runtime.
type Service[T any] struct {
	slot   int
	create func(*Runtime) *T
}

var servicesDeclared int // only package initialisation touches it

// NewService declares a service. Call it to initialise a package-level variable.
func NewService[T any](create func(*Runtime) *T) Service[T] {
	servicesDeclared++
	return Service[T]{servicesDeclared - 1, create}
}

// Of returns the service's state in rt, creating it on first use.
func (s Service[T]) Of(rt *Runtime) *T {
	slot := &rt.services[s.slot]
	slot.once.Do(func() { slot.value = s.create(rt) })
	return slot.value.(*T)
}
