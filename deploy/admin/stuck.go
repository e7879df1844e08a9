package admin

import (
	"encoding/hex"
	"iter"
	"net/http"
	"strconv"
	"strings"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

type stuckView struct {
	ID string `json:"id"`
	keyView
	Method   string `json:"method"`
	Reminder string `json:"reminder,omitempty"`
	Attempts int    `json:"attempts"`
	Parked   bool   `json:"parked"`
	Error    string `json:"error"`
	Code     *int64 `json:"code,omitempty"`
	messageView
}

// matchingStuck yields the Stuck records after a position that pass the query's filters. An error is the last that it yields.
func (c *call) matchingStuck(after string) iter.Seq2[storage.Entry, error] {
	method, text := c.query.Get("method"), c.query.Get("error")
	isParked, err := strconv.ParseBool(c.query.Get("parked"))
	isEither := !c.query.Has("parked")
	matches := func(entry storage.Entry) bool {
		stuck, _ := records.DecodeStuck(entry.Value) // a damaged one has no method and no error
		return (isEither || isParked == records.IsParked(entry.Key)) &&
			(method == "" || method == stuck.GetMethod()) && strings.Contains(string(stuck.GetError()), text)
	}
	return func(yield func(storage.Entry, error) bool) {
		if err != nil && !isEither {
			yield(storage.Entry{}, refuse(http.StatusBadRequest, "parked must be true or false"))
			return
		}
		for entry, err := range c.scanTable(storage.Stuck, after) {
			if (err != nil || matches(entry)) && !yield(entry, err) {
				return
			}
		}
	}
}

func (c *call) listStuck(p *page) error {
	return fillStored(p, c.matchingStuck(p.after), func(entry storage.Entry) (any, error) {
		d := records.StuckDeliveryOf(entry)
		view := stuckView{
			ID:       hex.EncodeToString([]byte(d.Item)),
			keyView:  viewKey(d.Key),
			Method:   d.Record.GetMethod(),
			Reminder: string(d.Record.GetReminder()),
			Attempts: d.Attempts,
			Parked:   d.Parked,
			Error:    string(d.Record.GetError()),
		}
		if d.Damage != nil {
			view.Unreadable = d.Damage.Error()
			return view, nil //nolint:nilerr // it is listed so that it can be dropped
		}
		view.Code = d.Record.Code
		var err error
		view.messageView, err = c.readStuckBody(d)
		return view, err
	})
}

// readStuckBody finds a parked send's in its Stuck record, a failing send's in the inbox, and a reminder's with its entity.
func (c *call) readStuckBody(d records.StuckDelivery) (messageView, error) {
	at := records.At(c.kind, d.Key)
	switch {
	case d.Record.GetMessage() != nil:
		return viewMessage(d.Record.GetMessage(), nil), nil
	case records.SenderOf(d.Item) != "":
		return c.readMessage(at.Inbox(d.Item))
	}
	record, err := c.store.Get(c.ctx, at.Entity())
	if err != nil {
		return messageView{}, err
	}
	stored, damage := decodeEntity(record)
	for _, r := range stored.GetReminders() {
		if records.FailedID(r) == d.Item {
			return c.readReminderBody(at, r)
		}
	}
	return viewMessage(nil, damage), nil
}
