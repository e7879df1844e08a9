package telemetry

import (
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

const (
	// overflow is the label of every name past the limit.
	overflow      = "_OTHER"
	maxLabelBytes = 256
)

// label is one value of an attribute, with the attribute sets made ready.
type label struct {
	name, text string // as given, and as exported
	attributes []attribute.KeyValue
	option     metric.MeasurementOption
	answered   []metric.RecordOption // for a request that went well
}

// labels gives names their labels, first come first served. A name keeps its label for good, and once the
// limit is reached no other gets one, so a counter never moves from one series to another.
type labels struct {
	key    attribute.Key
	common []attribute.KeyValue
	limit  int
	other  *label

	mu     sync.RWMutex
	byText map[string]*label
}

func newLabels(key attribute.Key, limit int, common ...attribute.KeyValue) *labels {
	ls := &labels{key: key, common: common, limit: limit, byText: map[string]*label{}}
	ls.other = ls.newLabel(overflow)
	return ls
}

func (ls *labels) newLabel(name string) *label {
	text := textOf(name)
	attributes := slices.Clip(append(slices.Clone(ls.common), ls.key.String(text)))
	return &label{name, text, attributes, withSet(attributes), []metric.RecordOption{withSet(append(attributes, requestOperation))}}
}

var requestOperation = semconv.MessagingOperationName("request")

// withSet sorts its argument, which must therefore be the caller's own.
func withSet(attributes []attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(attributes...))
}

// textOf makes a name fit for an exporter, which may refuse a whole batch over one bad byte.
func textOf(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxLabelBytes)], "\uFFFD")
}

func (ls *labels) full() bool {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return len(ls.byText) >= ls.limit
}

// of returns the label of a name.
func (ls *labels) of(name string) *label { return ls.within(name, ls.limit) }

// within is of, but gives out a new label only while fewer than limit are taken.
func (ls *labels) within(name string, limit int) *label {
	text := textOf(name)
	ls.mu.RLock()
	l, full := ls.byText[text], len(ls.byText) >= limit
	ls.mu.RUnlock()
	if l != nil || full || text == "" || text == overflow {
		return ls.ifOf(name, l)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byText[text] == nil && len(ls.byText) < limit {
		ls.byText[text] = ls.newLabel(name)
	}
	return ls.ifOf(name, ls.byText[text])
}

// ifOf returns l if it was made for name. Any number of names have one text, and the bus keeps the counts of
// a labelled address for good, so only the first may have the label.
func (ls *labels) ifOf(name string, l *label) *label {
	if l == nil || l.name != name {
		return ls.other
	}
	return l
}
