// Package workflow has Go functions whose progress survives a crash.
//
// A run of a workflow stores the result of each step. After a crash its function runs again from the top, and takes
// the stored results in place of the steps. So between its steps the function must do nothing that could differ the
// next time: all that reads a clock, a network or chance belongs in a [Step].
//
// A run is an entity, of a kind that this package owns. So it needs a store, is spread over a cluster, and is tested
// with package actortest, as entities are.
package workflow

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The bounds of a run.
const (
	maxName     = 90 // of a workflow or a signal
	maxStepName = 200
	maxValue    = 512 << 10
	maxRecords  = 50_000
	maxBytes    = 64 << 20
	maxSignals  = 1024
)

// Workflow is a sort of run, with an input of type In and a result of type Out. It is a plain value, usable with any
// runtime. Its calls need a context that derives from a *vertigo.Context, from Runtime.Bind or from a turn. A key is 1
// to 512 bytes of any value, and names one piece of work for good.
type Workflow[In, Out any] struct {
	def *definition
}

// New returns the workflow with that name: text of 1 to 90 bytes, under which its runs are stored.
func New[In, Out any](name string) Workflow[In, Out] { return Workflow[In, Out]{define(name)} }

// runTurn is a turn of the entity that a run is.
type runTurn = entity.Turn[storev1.Run]

type method[Q, R any] = entity.Method[storev1.Run, Q, R]

// definition is a workflow where code is not generic. It never changes. The names of its methods are stored.
type definition struct {
	name string
	err  error // why it cannot be used, or nil
	kind entity.Kind[storev1.Run]

	start                  method[*storev1.RunStart, struct{}]
	signal, cancel, answer method[*storev1.Mail, struct{}]
	await, report          method[struct{}, *storev1.RunReport]
	retry, wake, work      method[struct{}, struct{}]
	purge                  method[struct{}, bool]
}

func define(name string) *definition {
	kind := entity.NewKind[storev1.Run](records.WorkflowPrefix + name)
	return &definition{
		name:   name,
		err:    naming.CheckName("a workflow", name, maxName),
		kind:   kind,
		start:  entity.NewMethod[*storev1.RunStart, struct{}](kind, startMethod),
		signal: entity.NewMethod[*storev1.Mail, struct{}](kind, signalMethod),
		cancel: entity.NewMethod[*storev1.Mail, struct{}](kind, "cancel"),
		answer: answerMethod(kind.Name()),
		await:  entity.NewMethod[struct{}, *storev1.RunReport](kind, "await"),
		report: entity.NewMethod[struct{}, *storev1.RunReport](kind, "report"),
		retry:  entity.NewMethod[struct{}, struct{}](kind, "retry"),
		wake:   entity.NewMethod[struct{}, struct{}](kind, "wake"),
		work:   entity.NewMethod[struct{}, struct{}](kind, resident.WorkMethod),
		purge:  entity.NewMethod[struct{}, bool](kind, "purge"),
	}
}

const (
	startMethod  = "start"
	signalMethod = "signal"
)

func answerMethod(kind string) method[*storev1.Mail, struct{}] {
	return entity.NewMethod[*storev1.Mail, struct{}](entity.NewKind[storev1.Run](kind), resident.AnswerMethod)
}

var undefined = &definition{err: errors.New("the Workflow was not made by New")}

func (w Workflow[In, Out]) definition() *definition { return cmp.Or(w.def, undefined) }

// check returns the reason, if any, why the key cannot name a run.
func (d *definition) check(key string) error { return cmp.Or(d.err, naming.CheckKey(key)) }

// describe names the workflow in an error, and the run unless key is empty.
func (d *definition) describe(key string, err error) error {
	switch {
	case err == nil:
		return nil
	case key == "":
		return fmt.Errorf("workflow %.*q: %w", maxName, d.name, err)
	}
	return fmt.Errorf("workflow %.*q, run %.200q: %w", maxName, d.name, key, err)
}
