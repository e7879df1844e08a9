package inspect

import (
	"cmp"
	std "context"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

// mostRuns is how many of a workflow's parked runs are read, and how many of its failing ones.
const mostRuns = 200

type runRow struct {
	Workflow string    `json:"workflow"`
	Key      string    `json:"key"`
	ExactKey string    `json:"exactKey"` // percent-encoded
	Parked   bool      `json:"parked"`
	Started  time.Time `json:"started"`
	Step     string    `json:"step"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
}

// runCount is how many runs in one sort of trouble have been read, and whether the store has more.
type runCount struct {
	Count int  `json:"count"`
	More  bool `json:"more"`
}

// troubledRuns is one reading of the runs that are parked or failing. It does not change once made.
type troubledRuns struct {
	Parked  runCount `json:"parked"`
	Failing runCount `json:"failing"`
	// Error is why the store could not be read. The rest is then from the last reading.
	Error string `json:"error,omitempty"`

	rows []runRow // the parked ones first, and then the newest
}

// runReader reads the store only for viewers, who share a reading.
type runReader struct {
	mu         sync.Mutex // held while it reads
	latest     troubledRuns
	freshUntil time.Time
}

// recent waits for the store for at most storeWait. A viewer who leaves does not end that, since others may be waiting.
func (r *runReader) recent(rt *core.Runtime, workflows []stats.Workflow) troubledRuns {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(workflows) == 0 || rt.Closing() || time.Now().Before(r.freshUntil) {
		return r.latest
	}
	ctx, cancel := std.WithTimeout(rt.Root().Public(), storeWait)
	defer cancel()
	read, err := readRuns(ctx, workflows)
	if err != nil {
		read = r.latest
		read.Error = stats.Headline(err.Error())
	}
	r.latest, r.freshUntil = read, time.Now().Add(samplePeriod/2)
	return read
}

func readRuns(ctx std.Context, workflows []stats.Workflow) (read troubledRuns, _ error) {
	for _, parked := range []bool{true, false} {
		var rows []runRow
		hasMore := false
		for _, w := range workflows {
			runs, more, err := w.Troubled(ctx, parked, mostRuns)
			if err != nil {
				return read, err
			}
			hasMore = hasMore || more
			for _, run := range runs {
				rows = append(rows, runRow{w.Name, run.Key, percentEncoded(run.Key), parked, run.Started, run.Step, run.Attempts, run.Error})
			}
		}
		slices.SortStableFunc(rows, func(a, b runRow) int { return cmp.Or(b.Started.Compare(a.Started), byName(a.Workflow, b.Workflow)) })
		read.rows = append(read.rows, rows...)
		if parked {
			read.Parked = runCount{len(rows), hasMore}
		} else {
			read.Failing = runCount{len(rows), hasMore}
		}
	}
	return read, nil
}

func (r *troubledRuns) list(q *query) list[runRow] {
	return pageOf(q, "runs", fewPerPage, r.rows, func(run *runRow) match {
		return q.best([]string{run.Key, run.Workflow, run.Step, run.Error})
	})
}
