package admin

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

type kindView struct {
	Name     string `json:"name"`
	Volatile bool   `json:"volatile,omitempty"`
}

type workflowView struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// knownKinds returns, for each kind that this node or the store knows, whether it is volatile. Workflows' are among them.
func (c *call) knownKinds() (map[string]bool, error) {
	isVolatile := map[string]bool{}
	local := core.Collection{EachAddress: func(stats.Address) {}}
	c.rt.Collect(&local)
	for _, k := range local.Kinds {
		isVolatile[k.Name] = k.Volatile
	}
	for _, w := range local.Workflows {
		isVolatile[records.WorkflowPrefix+w.Name] = false
	}
	if !storeclient.Has(c.rt) {
		return isVolatile, nil
	}
	err := c.openStore()
	if err != nil {
		return nil, err
	}
	names, err := c.store.Names(c.ctx, storage.Kinds) // which has those of maps too
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		found, err := c.store.GetEach(c.ctx, records.KindKey(name, false), records.KindKey(name, true))
		if err != nil {
			return nil, err
		}
		if found[0].Found || found[1].Found {
			isVolatile[name] = !found[0].Found
		}
	}
	for _, table := range []storage.Table{storage.Entities, storage.Inboxes} { // a kind that has never had a host has only sends
		names, err := c.store.Names(c.ctx, table)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			isVolatile[name] = false
		}
	}
	return isVolatile, nil
}

// openKind opens the store, and checks that the call's kind is known, so that a misspelt name is not taken for an
// empty kind. Only a purge may be of a volatile one.
func (c *call) openKind() error {
	missing := refuse(http.StatusNotFound, "there is no kind %.*q", naming.MaxName+1, c.kind)
	if c.values["workflow"] != "" {
		missing = refuse(http.StatusNotFound, "there is no workflow %.*q", naming.MaxName+1, c.values["workflow"])
	}
	if naming.CheckName("a kind", c.kind, naming.MaxName) != nil {
		return missing
	}
	if storeclient.Has(c.rt) {
		err := c.openStore()
		if err != nil {
			return err
		}
		record, err := c.store.Get(c.ctx, records.KindKey(c.kind, false))
		if err != nil || record.Found {
			return err
		}
	}
	kinds, err := c.knownKinds()
	isVolatile, isKnown := kinds[c.kind]
	switch {
	case err != nil:
		return err
	case !isKnown:
		return missing
	case isVolatile && c.route.verb == "purge":
		c.isVolatile = true
		return nil
	case isVolatile:
		return refuse(http.StatusNotFound, "the kind %q is volatile, so nothing of it is stored", c.kind)
	}
	return c.openStore()
}

func isWorkflow(kind string) bool { return strings.HasPrefix(kind, records.WorkflowPrefix) }

func (c *call) listKinds(p *page) error {
	isVolatile, err := c.knownKinds()
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(isVolatile)), isWorkflow)
	return fillSorted(p, names, func(i int) string { return names[i] }, func(name string) (any, error) {
		return kindView{name, isVolatile[name]}, nil
	})
}

func (c *call) listWorkflows(p *page) error {
	known, err := c.knownKinds()
	if err != nil {
		return err
	}
	kinds := slices.DeleteFunc(slices.Sorted(maps.Keys(known)), func(kind string) bool { return !isWorkflow(kind) })
	return fillSorted(p, kinds, func(i int) string { return kinds[i] }, func(kind string) (any, error) {
		return workflowView{strings.TrimPrefix(kind, records.WorkflowPrefix), kind}, nil
	})
}

func (c *call) listKeys(p *page) error {
	return fillStored(p, c.scanTable(storage.Entities, p.after), func(entry storage.Entry) (any, error) {
		return viewKey(entry.Key.ID), nil
	})
}
