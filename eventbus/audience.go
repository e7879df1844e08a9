package eventbus

import (
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/executor"
)

// audience is a receiverSet as a publish sees it.
type audience struct {
	ungrouped []*receiver
	ports     *executor.Multicast // of those
	nodes     []remoteConsumers   // that have consumers in no group
	groups    []*consumerGroup
	byName    map[string]*consumerGroup
}

// consumerGroup is the consumers that share each publish.
type consumerGroup struct {
	name     string
	list     []*receiver
	remotes  []remoteConsumers
	turn     atomic.Uint32
	nodeTurn atomic.Uint32
}

func (set *receiverSet) audienceOf() *audience {
	if set.audience.Load() == nil {
		set.audience.CompareAndSwap(nil, newAudience(set))
	}
	return set.audience.Load()
}

func newAudience(set *receiverSet) *audience {
	a := new(audience)
	var ports []*executor.Port
	for _, rc := range set.list {
		if rc.publishGroup == nil {
			a.ungrouped, ports = append(a.ungrouped, rc), append(ports, &rc.port)
		} else {
			g := a.needGroup(*rc.publishGroup)
			g.list = append(g.list, rc)
		}
	}
	a.ports = executor.NewMulticast(ports)
	if set.others == nil {
		return a
	}
	for _, remote := range set.others.remotes {
		for _, members := range remote.Groups {
			g := a.needGroup(members.Name)
			g.remotes = append(g.remotes, remoteConsumers{remote.node, members})
		}
		if ungrouped := remote.Of(""); ungrouped.Count > 0 {
			a.nodes = append(a.nodes, remoteConsumers{remote.node, ungrouped})
		}
	}
	return a
}

func (a *audience) needGroup(name string) *consumerGroup {
	if a.byName == nil {
		a.byName = map[string]*consumerGroup{}
	}
	if a.byName[name] == nil {
		a.byName[name] = &consumerGroup{name: name}
		a.groups = append(a.groups, a.byName[name])
	}
	return a.byName[name]
}

// group returns an empty one if there is none of that name.
func (a *audience) group(name string) *consumerGroup {
	if g := a.byName[name]; g != nil {
		return g
	}
	return new(consumerGroup)
}
