package change

import (
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Send is a message for an entity's inbox.
type Send struct {
	To      records.Location
	Item    string
	Message *storev1.Message
	// Sent is its receipt, if its sender gave it an ID.
	Sent *Receipt
}

// AppendWrites appends those that store the send. One that belongs to no turn needs no others.
func (s Send) AppendWrites(to []storage.Write) []storage.Write {
	to = append(to, storage.Put(s.To.Inbox(s.Item), records.Encode(s.Message)))
	if s.Sent != nil {
		to = append(to, records.PutReceipt(s.Sent.Key, s.Sent.Record))
	}
	return to
}

func (b *builder) addSends(sends []Send) {
	for _, s := range sends {
		b.Writes = s.AppendWrites(b.Writes)
	}
}

// Delivered is a send that has had its turn. It leaves the inbox in that turn's commit, and so counts exactly once.
type Delivered struct {
	Item string
	// WasFailing says that an earlier try failed.
	WasFailing bool
}

func (b *builder) removeDelivered(d *Delivered) {
	if d == nil {
		return
	}
	if d.WasFailing {
		b.removeStuck(false, d.Item)
	}
	b.remove(b.at.Inbox(d.Item))
}
