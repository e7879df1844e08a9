package admin

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/store/records"
)

type route struct {
	method, path, verb string
	params             string // that its query may have, with spaces between
	serve              func(*call) error
}

const (
	paging  = "limit after "
	filters = "key method parked error "
)

var routes = []route{
	{http.MethodGet, "", "page", "", (*call).servePage},
	{http.MethodGet, "snapshot.json", "page", "", (*call).servePage},
	{http.MethodGet, "readyz", "page", "", (*call).servePage},
	{http.MethodGet, "livez", "page", "", (*call).servePage},

	{http.MethodGet, "kinds", "list", paging, listing((*call).listKinds)},
	{http.MethodGet, "kinds/{kind}", "list", paging, listing((*call).listKeys)},
	{http.MethodGet, "kinds/{kind}/{key}", "read", "", (*call).showEntity},
	{http.MethodPut, "kinds/{kind}/{key}", "replace", "", (*call).replaceState},
	{http.MethodDelete, "kinds/{kind}/{key}", "purge", "", (*call).purgeEntity},
	{http.MethodGet, "kinds/{kind}/{key}/reminders", "read", paging, listing((*call).listReminders)},
	{http.MethodGet, "kinds/{kind}/{key}/inbox", "read", paging, listing((*call).listInbox)},
	{http.MethodGet, "kinds/{kind}/{key}/stuck", "read", paging, listing((*call).listStuck)},
	{http.MethodPost, "kinds/{kind}/{key}/stuck/{id}/retry", "retry", "", (*call).resolveOne},
	{http.MethodPost, "kinds/{kind}/{key}/stuck/{id}/drop", "drop", "", (*call).resolveOne},

	{http.MethodGet, "stuck/{kind}", "read", paging + filters, listing((*call).listStuck)},
	{http.MethodPost, "stuck/{kind}/retry", "retry", paging + filters + "all", (*call).resolveMatching},
	{http.MethodPost, "stuck/{kind}/drop", "drop", paging + filters + "all", (*call).resolveMatching},

	{http.MethodGet, "feeds/{kind}", "list", paging, listing((*call).listFeeds)},
	{http.MethodDelete, "feeds/{kind}/{feed}", "drop-feed", "", (*call).dropFeed},

	{http.MethodGet, "workflows", "list", paging, listing((*call).listWorkflows)},
	{http.MethodGet, "workflows/{workflow}", "list", paging + "state", listing((*call).listRuns)},
	{http.MethodGet, "workflows/{workflow}/{key}", "read", "", (*call).showRun},
	{http.MethodDelete, "workflows/{workflow}/{key}", "purge", "", (*call).purgeRun},
	{http.MethodGet, "workflows/{workflow}/{key}/steps", "read", paging, listing((*call).listSteps)},
	{http.MethodPost, "workflows/{workflow}/{key}/retry", "retry", "", (*call).retryRun},
	{http.MethodPost, "workflows/{workflow}/{key}/cancel", "cancel", "reason", (*call).cancelRun},

	{http.MethodGet, "backup", "backup", "", (*call).backUp},
}

func (r route) isWrite() bool { return r.method != http.MethodGet }

// match returns the segments that are at the route's wildcards, by name, or nil if the path is not the route's.
func (r route) match(segments []string) map[string]string {
	parts := strings.Split(r.path, "/")
	if len(parts) != len(segments) {
		return nil
	}
	values := map[string]string{}
	for i, part := range parts {
		switch {
		case strings.HasPrefix(part, "{") && segments[i] != "":
			values[strings.Trim(part, "{}")] = segments[i]
		case part != segments[i]:
			return nil
		}
	}
	return values
}

// findRoute fills in all that the request's action needs, even if it returns what is wrong with the request.
func (c *call) findRoute() error {
	method := c.r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	c.route = route{method: method, verb: "unknown"}
	segments := belowMount(c.r)
	var allowed []string
	for _, candidate := range routes {
		values := candidate.match(segments)
		if values != nil && candidate.method == method {
			c.route = candidate
			return c.readValues(values)
		}
		if values != nil {
			allowed = append(allowed, candidate.method)
		}
	}
	if allowed == nil {
		return refuse(http.StatusNotFound, "there is no such route; a slash in a name or a key is written %%2F")
	}
	c.allowed = strings.Join(allowed, ", ")
	return refuse(http.StatusMethodNotAllowed, "the route takes only %s", c.allowed)
}

// readValues is strict about the query, since a filter that is misspelt or empty would select more than was meant.
func (c *call) readValues(values map[string]string) error {
	if c.route.verb == "page" {
		return nil
	}
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	c.query = query
	known := strings.Fields(c.route.params)
	for name, value := range values {
		if value == "-" && query.Has(name) { // for what a browser or a proxy would not leave alone in a path, such as ".."
			values[name] = query.Get(name)
			known = append(known, name)
		}
	}
	c.values = values
	c.kind = values["kind"]
	if values["workflow"] != "" {
		c.kind = records.WorkflowPrefix + values["workflow"]
	}
	c.key = values["key"]
	if slices.Contains(known, "key") {
		c.key = cmp.Or(c.key, query.Get("key"))
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "the query cannot be read: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case !slices.Contains(known, name):
			return refuse(http.StatusBadRequest, "the route has no parameter %.100q, only %q", name, known)
		case len(query[name]) > 1 || query.Get(name) == "":
			return refuse(http.StatusBadRequest, "the parameter %q must have one value, which is not empty", name)
		}
	}
	if c.key == "" {
		return nil
	}
	return naming.CheckKey(c.key)
}
