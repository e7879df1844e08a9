package core

import (
	"sync"
	"sync/atomic"
	"unsafe"
)

const maxServices = 8

type serviceSlot struct {
	once  sync.Once
	value unsafe.Pointer // a *T of the one Service[T] that has this slot; every send reads one
}

// Service is a package's private key to its state in each runtime.
type Service[T any] struct {
	slot   uint
	create func(*Runtime) *T
}

var servicesDeclared uint // only package initialisation touches it

// NewService declares a service. Call it to initialise a package-level variable.
func NewService[T any](create func(*Runtime) *T) Service[T] {
	servicesDeclared++
	return Service[T]{servicesDeclared - 1, create}
}

// Of returns the service's state in rt, creating it on first use.
func (s Service[T]) Of(rt *Runtime) *T {
	slot := &rt.services[s.slot]
	slot.once.Do(func() { atomic.StorePointer(&slot.value, unsafe.Pointer(s.create(rt))) })
	return (*T)(slot.value)
}

// Peek returns the service's state in rt, or nil if it has not been used.
func (s Service[T]) Peek(rt *Runtime) *T {
	return (*T)(atomic.LoadPointer(&rt.services[s.slot%maxServices].value))
}
