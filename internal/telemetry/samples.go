package telemetry

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

const (
	sampleShards = 16
	sampleBatch  = 2048
	maxSamples   = 4 * sampleBatch
)

var metricsRole = executor.NewRole("metrics")

// sample is the duration of one request.
type sample struct {
	address string
	took    time.Duration
}

// sampleBuffer keeps samples until there is a batch, and has another goroutine record that. Recording one in
// a histogram takes half as long as the request did, and this takes that off the loop. None is dropped: if that
// goroutine falls behind, the caller records them itself.
type sampleBuffer struct {
	record func([]sample)
	shards [sampleShards]sampleShard    // by goroutine, so that loops share no lock
	rt     atomic.Pointer[core.Runtime] // nil once it has closed
}

type sampleShard struct {
	mu      sync.Mutex
	samples []sample

	recording sync.Mutex // held from when a batch is taken until it is recorded, so that flush can wait for it
	spare     []sample   // guarded by recording
	_         [64]byte   // keeps shards on different cache lines
}

func (b *sampleBuffer) add(s sample) {
	shard := &b.shards[goid.Get()%sampleShards]
	shard.mu.Lock()
	shard.samples = append(shard.samples, s)
	count := len(shard.samples)
	shard.mu.Unlock()
	if count == sampleBatch && !b.flushLater(shard) || count >= maxSamples {
		b.flushShard(shard)
	}
}

// flushLater reports false if the runtime has closed.
func (b *sampleBuffer) flushLater(shard *sampleShard) bool {
	rt := b.rt.Load()
	if rt != nil {
		rt.Go(metricsRole, func() { b.flushShard(shard) })
	}
	return rt != nil
}

func (b *sampleBuffer) flushShard(shard *sampleShard) {
	shard.recording.Lock()
	defer shard.recording.Unlock()
	shard.mu.Lock()
	batch := shard.samples
	shard.samples = shard.spare
	shard.mu.Unlock()
	b.record(batch)
	clear(batch)
	shard.spare = batch[:0]
}

// flush records every sample added so far.
func (b *sampleBuffer) flush() {
	for i := range b.shards {
		b.flushShard(&b.shards[i])
	}
}

// close lets go of the runtime, which the provider would otherwise keep.
func (b *sampleBuffer) close() {
	b.rt.Store(nil)
	b.flush()
}
