package inspect

import (
	"cmp"
	std "context"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/livepage"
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

// troubledRuns is one reading of the runs that are parked or failing. It does not change once made.
type troubledRuns struct {
	Parked  storeCount `json:"parked"`
	Failing storeCount `json:"failing"`

	rows []runRow // the parked ones first, and then the newest
}

func readRuns(ctx std.Context, workflows []stats.Workflow) (*troubledRuns, error) {
	read := new(troubledRuns)
	for _, parked := range []bool{true, false} {
		var rows []runRow
		hasMore := false
		for _, w := range workflows {
			runs, more, err := w.Troubled(ctx, parked, mostRuns)
			if err != nil {
				return nil, err
			}
			hasMore = hasMore || more
			for _, run := range runs {
				rows = append(rows, runRow{w.Name, run.Key, livepage.Escape(run.Key), parked, run.Started, run.Step, run.Attempts, run.Error})
			}
		}
		slices.SortStableFunc(rows, func(a, b runRow) int { return cmp.Or(b.Started.Compare(a.Started), byName(a.Workflow, b.Workflow)) })
		read.rows = append(read.rows, rows...)
		if parked {
			read.Parked = storeCount{len(rows), hasMore}
		} else {
			read.Failing = storeCount{len(rows), hasMore}
		}
	}
	return read, nil
}

func (r *troubledRuns) list(q *query) list[runRow] {
	return pageOf(q, "runs", fewPerPage, r.rows, func(run *runRow) match {
		words := []string{run.Key, run.Workflow, run.Step, run.Error}
		return max(q.best(words), q.matchAcross(words...))
	})
}
