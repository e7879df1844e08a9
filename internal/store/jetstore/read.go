package jetstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// readSubjects is how many one request names. The server takes 1,024, but so many long ones exceed its payload.
	readSubjects = 320
	// readBytes bounds an answer, since a server drops a client for which too much is queued.
	readBytes = 2 << 20
	// mirrorTries is how many answers from mirrors a read takes before it pauses.
	mirrorTries = 16
	// overflowTries is how often a read doubts errTooMany, which may be a mirror's.
	overflowTries = 4
)

var (
	errTooMany = errors.New("too many records for one answer")
	errMirror  = errors.New("no server of the stream answers, but only its mirror")
)

type directRequest struct {
	LastFor  []string `json:"multi_last,omitempty"`
	NextFor  string   `json:"next_by_subj,omitempty"`
	From     uint64   `json:"seq,omitempty"`
	Batch    int      `json:"batch,omitempty"`
	MaxBytes int      `json:"max_bytes"`
}

// answer is what one server had at one instant, between two commits.
type answer struct {
	entries  map[string]entry // by subject
	identity *nats.Msg        // nil if the answer lacks it
	last     uint64           // the highest sequence in the answer
	upTo     uint64           // the server's last sequence, if the request had LastFor
	partial  bool             // more would have matched
}

// direct returns an answer of the stream's own. NATS gives each request to a replica or a mirror at random, and a mirror
// may keep what the stream has removed. So direct asks again at once when a mirror answers.
//
// Answers without a message do not name their stream, and are safe from anywhere: callers take an empty one as that
// of a replica that lags, and errTooMany only sends them a slower way.
func (b *backend) direct(ctx context.Context, request directRequest, silence time.Duration) (a *answer, err error) {
	overflows := 0
	for range mirrorTries {
		a, err = b.directOnce(ctx, request, silence)
		switch {
		case errors.Is(err, errMirror):
			b.mirrored.Store(true)
		case errors.Is(err, errTooMany) && b.mirrored.Load() && overflows < overflowTries:
			overflows++
		default:
			return a, err
		}
	}
	return nil, err
}

func (b *backend) directOnce(ctx context.Context, request directRequest, silence time.Duration) (*answer, error) {
	x := b.begin()
	defer x.end()
	if err := x.ask("$JS.API.DIRECT.GET."+b.stream, request); err != nil {
		return nil, err
	}
	a := &answer{entries: map[string]entry{}}
	for {
		msg, err := x.next(ctx, silence)
		if err != nil {
			return nil, err
		}
		status := statusOf(msg)
		switch {
		case status == statusNoResponders:
			return nil, nats.ErrNoResponders
		case status == statusTooMany:
			return nil, errTooMany
		case status == statusNotFound && a.last == 0:
			return a, nil
		case status != "" && status != statusEnd:
			return nil, fmt.Errorf("a read failed with %s %s", status, msg.Header.Get("Description"))
		case status == "" && msg.Header.Get("Nats-Stream") != b.stream:
			return nil, fmt.Errorf("%w: %.200q", errMirror, msg.Header.Get("Nats-Stream"))
		case msg.Header.Get("Nats-Last-Sequence") != strconv.FormatUint(a.last, 10): // each names the one before
			return nil, errors.New("part of an answer was lost")
		case status == statusEnd:
			a.upTo, _ = strconv.ParseUint(msg.Header.Get("Nats-UpTo-Sequence"), 10, 64) // zero proves nothing
			a.partial = msg.Header.Get("Nats-Num-Pending") != "0"
			return a, nil
		}
		subject := msg.Header.Get("Nats-Subject")
		e, err := entryOf(msg, b.now())
		if err != nil {
			return nil, fmt.Errorf("the headers of %.200q are damaged: %w", subject, err)
		}
		if e.needsExpiry && b.now().Sub(e.written) > abandonedAfter {
			b.expireLater(subject)
		}
		a.last = e.sequence
		if subject == b.identity() {
			a.identity = msg
		} else {
			a.entries[subject] = e
		}
	}
}

// latest returns the last message of each subject that the filters match, from a server that is up to date.
// It asks for the identity too, which tells an empty answer from an empty stream.
func (b *backend) latest(ctx context.Context, filters ...string) (a *answer, err error) {
	request := directRequest{LastFor: append(slices.Clip(filters), b.identity()), MaxBytes: readBytes}
	least := b.seen.Load()
	err = b.retry(ctx, func(silence time.Duration) (err error) {
		switch a, err = b.direct(ctx, request, silence); {
		case err != nil:
			return err
		case a.identity != nil && string(a.identity.Data) != b.identityID:
			return ErrLost
		case a.identity == nil || a.upTo < least:
			return errBehind
		}
		b.observe(a.upTo)
		return nil
	})
	return a, err
}

// each calls visit for those of the subjects that have a message.
func (b *backend) each(ctx context.Context, subjects []string, visit func(string, entry)) error {
	return b.eachBut(ctx, subjects, func(string) bool { return false }, visit)
}

// eachBut is each, but before every request it leaves out the subjects that have become needless.
func (b *backend) eachBut(ctx context.Context, subjects []string, needless func(string) bool, visit func(string, entry)) error {
	for len(subjects) > 0 {
		n, room := 0, int(b.conn.MaxPayload()/2)
		for ; n < min(len(subjects), readSubjects) && (n == 0 || room > len(subjects[n])); n++ {
			room -= len(subjects[n])
		}
		rest := slices.DeleteFunc(slices.Clone(subjects[:n]), needless)
		for len(rest) > 0 {
			a, err := b.latest(ctx, rest...)
			if err != nil {
				return err
			}
			for subject, e := range a.entries {
				visit(subject, e)
			}
			rest = slices.DeleteFunc(rest, func(subject string) bool {
				return !a.partial || a.entries[subject].sequence != 0 || needless(subject)
			})
		}
		subjects = subjects[n:]
	}
	return nil
}

func (b *backend) entries(ctx context.Context, subjects []string) (map[string]entry, error) {
	entries := make(map[string]entry, len(subjects))
	return entries, b.each(ctx, subjects, func(subject string, e entry) { entries[subject] = e })
}

func (b *backend) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	subjects := make([]string, len(keys))
	for i, key := range keys {
		subjects[i] = b.subject(key)
	}
	return call(ctx, b, func() ([]storage.Record, error) {
		entries, err := b.entries(ctx, subjects)
		records, given := make([]storage.Record, len(subjects)), make(map[string]bool, len(subjects))
		for i, subject := range subjects {
			records[i] = entries[subject].Record
			if given[subject] {
				records[i].Value = bytes.Clone(records[i].Value)
			}
			given[subject] = true
		}
		return records, err
	})
}
