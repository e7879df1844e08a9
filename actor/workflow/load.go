package workflow

import (
	"errors"
	"slices"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// How an execution comes into memory.

// begin follows the commit that has admitted it, and takes the mutex.
func (x *execution) begin() {
	h := x.host
	x.mu.Lock()
	defer x.unlock()
	if !x.stay.Lasts() || x.phase != loading {
		return
	}
	x.setActive(true)
	if x.stay.IsSuspect() {
		h.ctx.Timers().Set(&x.suspicion, h.rt.Now().Add(suspectFor), (*suspicionTimer)(x))
	}
	if x.isNew {
		x.goLive()
		return
	}
	load := func() {
		defer h.replays.Give(1)
		x.load()
	}
	if h.replays.Take(1, func() { h.rt.Go(role, load) }) == nil {
		h.rt.Go(role, load)
	}
}

// load reads what is stored of the run. It holds no lock while it does.
func (x *execution) load() {
	var journal []entry
	var mails []*mail
	failures, size := map[string]*storev1.Entry{}, 0
	err := scan(x.host.ctx.Public(), x.host.store, x.at.All(storage.Journals), func(found storage.Entry) error {
		sort, number := records.ParseJournalItem(found.Key.Item)
		if sort == records.MailItem {
			m, err := records.DecodeMail(found.Value)
			mails = append(mails, &mail{Mail: m, number: number})
			return err
		}
		e, err := records.DecodeEntry(found.Value)
		if sort == records.FailingItem {
			failures[string(e.GetStep().GetPlace())] = e
		} else {
			journal = append(journal, entry{e, number})
			size += len(found.Value)
		}
		return err
	})
	x.host.noteReplay(len(journal)+len(failures), err)
	x.mu.Lock()
	defer x.unlock()
	switch {
	case x.phase != loading:
		return
	case errors.Is(err, records.ErrSchema) || errors.Is(err, storage.ErrDamaged):
		x.park("", recordText("the run's records cannot be read: %v", err))
	case err != nil:
		x.halt()
	default:
		x.journal, x.failing, x.records, x.bytes = journal, failures, len(journal), size
		if len(journal) > 0 {
			x.last = journal[len(journal)-1].number
		}
		x.ended, x.loaded = countEnded(journal), x.last
		if x.fallback != nil {
			x.fallback.journal = slices.Clone(journal)
		}
		x.addLoaded(mails)
		x.goLive()
	}
}
