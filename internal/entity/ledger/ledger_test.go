package ledger_test

import (
	"strconv"
	"testing"

	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func filling() (*ledger.Ledger, *ledger.Projection) {
	l := new(ledger.Ledger)
	l.BeginIndex("index", 7, 2)
	return l, l.Find("index")
}

func TestALedgerReadsBackWithItsProgress(t *testing.T) {
	l, p := filling()
	l.BeginFeed("feed", 8)
	l.MakeStale(l.Find("feed"))
	l.Advance(p, ledger.Batch{Last: "k\xff", Skipped: true})
	record, _ := l.Encode()
	read := testutil.Must(ledger.Decode(record))
	index, feed := read.Find("index"), read.Find("feed")
	testutil.Equal(t, index.Stage == ledger.Filling && index.After == "k\xff" && index.Skipping && index.Began == 7 && index.Schema == 2, true)
	testutil.Equal(t, feed.Stage == ledger.Stale && feed.IsFeed, true)
	testutil.Equal(t, read.IsStored(), true)
}

func TestOnlyTheLatestRevisionCountsAsStored(t *testing.T) {
	l, p := filling()
	_, first := l.Encode()
	l.MakeStale(p)
	_, second := l.Encode()
	l.NoteStored(first)
	testutil.Equal(t, l.IsStored(), false)
	l.NoteStored(second)
	l.NoteStored(first)
	testutil.Equal(t, l.IsStored(), true)
}

func TestABatchCountsOnlyIfItKnewWhatTurnsHadWritten(t *testing.T) {
	for name, meanwhile := range map[string]func(*ledger.Ledger, *ledger.Projection){
		"a commit fails":    func(l *ledger.Ledger, _ *ledger.Projection) { l.NoteFailure() },
		"it becomes stale":  func(l *ledger.Ledger, p *ledger.Projection) { l.MakeStale(p) },
		"it is begun again": func(l *ledger.Ledger, _ *ledger.Projection) { l.BeginIndex("index", 8, 2) },
		"too many are written": func(_ *ledger.Ledger, p *ledger.Projection) {
			for i := range 5000 {
				p.NoteWritten(strconv.Itoa(i))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, p := filling()
			batch := ledger.Batch{Resets: p.Resets, IsLast: true}
			p.NoteWritten("a")
			testutil.Equal(t, p.Written("a") && !p.Written("b") && l.Counts(p, batch.Resets), true)
			meanwhile(l, p)
			l.Advance(p, batch)
			testutil.Equal(t, l.Find("index").Stage == ledger.Whole, false)
		})
	}
}
