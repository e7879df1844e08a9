package actortest

import (
	"errors"
	"maps"
	"slices"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/named"
)

// StubMethod answers an entity's method with fn, in place of the verticle that hosts its kind. Requests, stored sends
// and workflows' calls all reach it. Each call of fn is a turn that leaves the state alone, and its error means what a
// handler's does. As with [Stub], fn may wait but not block, and outlives every verticle's Stop and every Reboot.
//
// Call StubMethod for each method that the test needs, and again to replace a function. It stops the test if the
// method is not valid, if fn is nil, or if the kind has a host. Once a kind has a stub, its Host fails.
func StubMethod[S, Q, R any](k *Kit, m entity.Method[S, Q, R], fn func(key string, body Q) (R, error)) {
	k.t.Helper()
	target, _ := named.Of(m)
	if target.Err != nil {
		k.t.Fatalf("actortest: StubMethod: %v", target.Err)
	}
	if fn == nil {
		k.t.Fatalf("actortest: the stub of %q is nil", m.Name())
	}
	kind := entity.NewKind[S](target.Kind)
	if target.Volatile {
		kind = entity.NewVolatileKind[S](target.Kind)
	}
	handler := m.Handle(func(t *entity.Turn[S], body Q) (R, error) { return fn(t.Key, body) })

	var stub *kindStub
	var known bool
	k.locked(func() {
		stub, known = k.stubs[target.Kind]
		if !known {
			stub = &kindStub{kit: k, host: kind.Host, handlers: map[string]entity.Option{}}
			k.stubs[target.Kind] = stub
		}
		stub.handlers[target.Method] = handler
	})
	d := double{"a stub", stub.serve}
	if known {
		k.connect(d)
	} else {
		k.addDouble(d)
	}
}

// kindStub is the stubs of one kind, which share a host. The kit's mutex guards it.
type kindStub struct {
	kit      *Kit
	host     func(*vertigo.Context, ...entity.Option) error
	handlers map[string]entity.Option // by method
	serving  *core.Context            // the latest host's
}

// serve hosts the kind on ctx in place of the last host, since a host's handlers are fixed.
func (s *kindStub) serve(ctx *vertigo.Context) error {
	var last *core.Context
	var handlers []entity.Option
	s.kit.locked(func() {
		last, s.serving = s.serving, (*core.Context)(ctx)
		for _, method := range slices.Sorted(maps.Keys(s.handlers)) {
			handlers = append(handlers, s.handlers[method])
		}
	})
	err := s.host(ctx, handlers...)
	if err == nil && last != nil {
		last.Cancel()
	}
	return err
}

// AdmitHost keeps stubs and hosts apart, since they would each get some of the keys.
func (b *boot) AdmitHost(host *core.Context, kind string) error {
	k := b.kit
	k.mu.Lock()
	defer k.mu.Unlock()
	hosts := slices.DeleteFunc(k.hosts[kind], func(c *core.Context) bool { return c.Reached(core.Cancel) })
	k.hosts[kind] = hosts
	switch stub := k.stubs[kind]; {
	case stub == nil:
		k.hosts[kind] = append(hosts, host)
	case stub.serving != host || len(hosts) > 0:
		return errors.New("it cannot have both a host and the stubs of StubMethod")
	}
	return nil
}
