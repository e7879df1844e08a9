package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/errands"
)

// runReaders is how many runs are read back at once.
const runReaders = 16

// listRuns takes longer with each run that there has been.
var listRuns = control.Call{Action: control.ListRuns, Timeout: waitLimit}

// awaitRuns waits until no run is listed as running or parked. It retries those that the kills have parked.
func (t *trial) awaitRuns(n *node) error {
	retried := map[string]bool{}
	err := eventually("every run has ended", func() error {
		a, err := t.clients.insist(n, listRuns)
		for key, listed := range a.Listed() {
			if listed[0].IsBlamed() {
				retried[key] = true
				t.clients.do(n, control.Call{Action: control.RetryRun, Key: key, Timeout: callLimit})
			}
			if listed[0].State <= workflow.Parked {
				err = fmt.Errorf("%s is %+v", key, listed)
			}
		}
		return err
	})
	t.say("%d runs were parked for the deaths of their nodes, and retried", len(retried))
	return err
}

func (t *trial) checkRuns(n *node) error {
	history, err := t.clients.history.read(workflowCalls)
	if err != nil {
		return err
	}
	var books errands.Books
	err = eventually("the runs are right", func() (err error) {
		books, err = t.readRuns(n, history)
		if err != nil {
			return err
		}
		return check.Runs(history, books)
	})
	if err != nil {
		return err
	}
	states := map[workflow.State]int{}
	for _, listed := range books.Listed {
		states[listed[0].State]++
	}
	t.say("the runs have ended so: %v", states)
	if len(states) == 0 {
		return errors.New("no run was started")
	}
	return nil
}

func (t *trial) readRuns(n *node, history []check.Op) (errands.Books, error) {
	keys := map[string]bool{}
	for _, op := range history {
		if op.Call.Action == control.StartRun {
			keys[op.Call.Key] = true
			keys[errands.ChildOf(op.Call.Key)] = true
		}
	}
	books := errands.Books{Reports: map[string]errands.Report{}}
	var mu sync.Mutex // guards the reports
	var reads errgroup.Group
	reads.SetLimit(runReaders)
	for key := range keys {
		reads.Go(func() error {
			a := t.clients.do(n, control.Call{Action: control.ReadRun, Key: key, Timeout: callLimit})
			if a.Outcome != control.Done {
				return fmt.Errorf("reading run %s: %s", key, a.Error)
			}
			mu.Lock()
			defer mu.Unlock()
			books.Reports[key] = *a.Report
			return nil
		})
	}
	failed := reads.Wait()
	a, listErr := t.clients.insist(n, listRuns)
	notes, err := errands.ReadDiary(filepath.Join(t.site.dir, control.DiaryFile))
	books.Listed, books.Notes = a.Listed(), notes
	return books, errors.Join(failed, listErr, err)
}
