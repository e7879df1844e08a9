package admin

import (
	"encoding/hex"
	"iter"
	"net/http"
	"strconv"
	"strings"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

type stuckView struct {
	ID string `json:"id"`
	keyView
	Method   string `json:"method"`
	Reminder string `json:"reminder,omitempty"`
	Attempts uint32 `json:"attempts"`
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
		stuck, damage := records.DecodeStuck(entry.Value)
		view := stuckView{
			ID:       hex.EncodeToString([]byte(records.StuckItem(entry.Key))),
			keyView:  viewKey(entry.Key.ID),
			Method:   stuck.GetMethod(),
			Reminder: string(stuck.GetReminder()),
			Attempts: stuck.GetAttempts() - stuck.GetUnhandled(),
			Parked:   records.IsParked(entry.Key),
			Error:    string(stuck.GetError()),
		}
		if damage != nil {
			view.Unreadable = damage.Error()
			return view, nil //nolint:nilerr // it is listed so that it can be dropped
		}
		view.Code = stuck.Code
		var err error
		view.messageView, err = c.readStuckBody(entry.Key, stuck)
		return view, err
	})
}

// readStuckBody finds a parked send's in its Stuck record, a failing send's in the inbox, and a reminder's with its entity.
func (c *call) readStuckBody(key storage.Key, stuck *storev1.Stuck) (messageView, error) {
	at, item := records.At(c.kind, key.ID), records.StuckItem(key)
	switch {
	case stuck.GetMessage() != nil:
		return viewMessage(stuck.GetMessage(), nil), nil
	case records.SenderOf(item) != "":
		return c.readMessage(at.Inbox(item))
	}
	record, err := c.store.Get(c.ctx, at.Entity())
	if err != nil {
		return messageView{}, err
	}
	stored, damage := decodeEntity(record)
	for _, r := range stored.GetReminders() {
		if records.FailedID(r) == item {
			return c.readReminderBody(at, r)
		}
	}
	return viewMessage(nil, damage), nil
}
