package admin

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

type feedView struct {
	Name       string `json:"name"`
	Since      string `json:"since"`
	Hosted     string `json:"hosted"`
	Unreadable string `json:"unreadable,omitempty"`
}

func (c *call) listFeeds(p *page) error {
	return fillStored(p, c.scan(p.after, records.Feeds(c.kind)), func(entry storage.Entry) (any, error) {
		feed, damage := records.DecodeFeed(entry.Value)
		return feedView{feed.GetName(), nanosText(int64(feed.GetSince())), nanosText(feed.GetHosted()), textOf(damage)}, nil
	})
}

func (c *call) dropFeed() error {
	name := c.values["feed"]
	if len(name) > naming.MaxName {
		return refuse(http.StatusNotFound, "there is no feed with a name of more than %d bytes", naming.MaxName)
	}
	c.note("feed", name)
	err := entity.NewKind[json.RawMessage](c.kind).DropFeed(c.ctx, name)
	if errors.Is(err, eventbus.ErrGone) && !errors.Is(err, core.ErrClosed) {
		return refuse(http.StatusNotFound, "%v", err)
	}
	return c.replyDone(err)
}
