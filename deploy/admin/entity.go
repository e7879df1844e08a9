package admin

import (
	std "context"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

type entityView struct {
	Kind string `json:"kind"`
	keyView
	Version    uint64          `json:"version"`
	State      json.RawMessage `json:"state"`
	StateBytes []byte          `json:"stateBase64,omitempty"`
	// Unreadable is why a state that is stored cannot be given as JSON.
	Unreadable string `json:"unreadable,omitempty"`
	Schema     int64  `json:"schema"`
	Purging    bool   `json:"purging"`
	Owner      string `json:"owner"`
	OwnerError string `json:"ownerError,omitempty"`

	Reminders []json.RawMessage `json:"reminders"`
	Inbox     []json.RawMessage `json:"inbox"`
	Stuck     []json.RawMessage `json:"stuck"`
	// More has the cursor of each of those lists that goes on.
	More map[string]string `json:"more,omitempty"`
}

type reminderView struct {
	Name     string `json:"name"`
	Method   string `json:"method"`
	Due      string `json:"due,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	Attempts uint32 `json:"attempts"`
	Parked   bool   `json:"parked"`
	messageView
}

type sendView struct {
	ID       string `json:"id"`
	Method   string `json:"method"`
	Sent     string `json:"sent"`
	Attempts uint32 `json:"attempts"`
	messageView
}

func (c *call) showEntity() error {
	record, err := c.store.Get(c.ctx, c.location().Entity())
	if err != nil {
		return err
	}
	stored, damage := decodeEntity(record)
	view := entityView{
		Kind:       c.kind,
		keyView:    viewKey(c.key),
		Unreadable: textOf(damage),
		Schema:     stored.GetState().GetSchema(),
		Purging:    slices.ContainsFunc(stored.GetReminders(), marksPurge),
		More:       map[string]string{},
	}
	if record.Found {
		view.Version = record.Version
	}
	c.addState(&view, stored.GetState())
	c.addOwner(&view)
	for _, list := range []struct {
		name  string
		items *[]json.RawMessage
		fill  func(*page) error
	}{
		{"reminders", &view.Reminders, func(p *page) error { return c.fillReminders(p, stored) }},
		{"inbox", &view.Inbox, c.listInbox},
		{"stuck", &view.Stuck, c.listStuck},
	} {
		p := firstPage()
		err := list.fill(p)
		if err != nil {
			return err
		}
		*list.items = p.items
		if p.hasMore {
			view.More[list.name] = p.cursor()
		}
	}
	c.w.Header().Set("ETag", `"`+strconv.FormatUint(view.Version, 10)+`"`)
	return c.reply(view)
}

// decodeEntity returns what it can, even with an error.
func decodeEntity(record storage.Record) (*storev1.Entity, error) {
	if !record.Found {
		return new(storev1.Entity), nil
	}
	return records.DecodeEntity(record.Value)
}

func marksPurge(r *storev1.Reminder) bool { return len(r.GetName()) == 0 }

// addState asks the host for a state that is stored as protobuf. That one's may be newer than the version, which then replaces nothing.
func (c *call) addState(view *entityView, state *storev1.State) {
	if state == nil {
		return
	}
	view.State, view.StateBytes = splitValue(state.GetEncoding(), state.GetData())
	if view.State != nil || view.Unreadable != "" || isWorkflow(c.kind) {
		return
	}
	if state.GetEncoding() != storev1.Encoding_ENCODING_PROTOBUF {
		view.Unreadable = "the state is neither JSON nor protobuf"
		return
	}
	ctx, cancel := std.WithTimeout(c.ctx, hostLimit)
	defer cancel()
	text, err := repair.StateJSON(ctx, c.kind, c.key)
	if err != nil {
		view.Unreadable = "the state is protobuf, which only a host can read: " + err.Error()
		return
	}
	view.State, view.StateBytes = text, nil
}

func (c *call) addOwner(view *entityView) {
	ctx, cancel := std.WithTimeout(c.ctx, hostLimit)
	defer cancel()
	node, err := repair.Owner(ctx, c.kind, c.key)
	view.Owner, view.OwnerError = node, textOf(err)
}

func (c *call) listReminders(p *page) error {
	record, err := c.store.Get(c.ctx, c.location().Entity())
	if err != nil {
		return err
	}
	stored, err := decodeEntity(record)
	if err != nil {
		return err
	}
	return c.fillReminders(p, stored)
}

func (c *call) fillReminders(p *page, stored *storev1.Entity) error {
	all := slices.DeleteFunc(slices.Clone(stored.GetReminders()), marksPurge)
	slices.SortFunc(all, func(a, b *storev1.Reminder) int { return strings.Compare(string(a.GetName()), string(b.GetName())) })
	return fillSorted(p, all, func(i int) string { return string(all[i].GetName()) }, func(r *storev1.Reminder) (any, error) {
		message, err := c.readReminderBody(c.location(), r)
		view := reminderView{string(r.GetName()), r.GetMethod(), "", r.GetSchedule(), r.GetAttempts(), r.GetParked(), message}
		due := records.NextTry(r).Due
		if due != records.Never {
			view.Due = timeText(time.UnixMicro(due))
		}
		return view, err
	})
}

func (c *call) readReminderBody(at records.Location, r *storev1.Reminder) (messageView, error) {
	if r.GetMessage() != nil {
		return viewMessage(r.GetMessage(), nil), nil
	}
	return c.readMessage(at.Body(string(r.GetId())))
}

// readMessage returns an empty view if the message has had its turn meanwhile.
func (c *call) readMessage(key storage.Key) (messageView, error) {
	record, err := c.store.Get(c.ctx, key)
	if err != nil || !record.Found {
		return messageView{}, err
	}
	return viewMessage(records.DecodeMessage(record.Value)), nil
}

func (c *call) listInbox(p *page) error {
	return fillStored(p, c.scanTable(storage.Inboxes, p.after), func(entry storage.Entry) (any, error) {
		message, damage := records.DecodeMessage(entry.Value)
		item := entry.Key.Item
		sent := nanosText(int64(records.TimeOf(item)))
		return sendView{hex.EncodeToString([]byte(item)), message.GetMethod(), sent, message.GetAttempts(), viewMessage(message, damage)}, nil
	})
}
