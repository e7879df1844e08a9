package feed_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/entity/feed"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

const shards = 3

var errUnlucky = errors.New("unlucky")

// world is a queue whose store and function are slow, and fail by a seed.
type world struct {
	storage.Backend
	t     *testing.T
	queue *feed.Queue

	mu        sync.Mutex
	random    *rand.Rand
	failing   bool
	committed [shards][]uint64
	next      [shards]int // the place in committed of the first that has not been delivered
}

func (w *world) upTo(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *world) stumble() error {
	time.Sleep(time.Duration(w.upTo(3)) * time.Millisecond)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failing && w.random.IntN(8) == 0 {
		return errUnlucky
	}
	return nil
}

func (w *world) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	page, err := w.Backend.Scan(ctx, r, maxBytes/(1+w.upTo(100_000)))
	return page, errors.Join(err, w.stumble())
}

func (w *world) Commit(ctx context.Context, writes ...storage.Write) error {
	if err := w.stumble(); err != nil {
		return err
	}
	return testutil.Err(w.Backend.Commit(ctx, writes))
}

// change commits one, whose acknowledgement may be lost.
func (w *world) change(version uint64) {
	shard := w.upTo(shards)
	key := strconv.Itoa(shard)
	w.mu.Lock()
	w.committed[shard] = append(w.committed[shard], version)
	w.mu.Unlock()
	at := records.Shard{Kind: "kind", Index: uint16(shard)}.Change("feed", version)
	testutil.Must(w.Backend.Commit(context.Background(), []storage.Write{storage.Put(at, records.Encode(&storev1.Change{Key: []byte(key)}))}))
	if w.stumble() != nil {
		w.queue.Doubt(uint16(shard))
	} else {
		w.queue.Hand(uint16(shard), feed.Change{Key: key, Version: version})
	}
}

func (w *world) deliver(_ context.Context, changes []feed.Change) error {
	if err := w.stumble(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, change := range changes {
		shard := testutil.Must(strconv.Atoi(change.Key))
		all, next := w.committed[shard], w.next[shard]
		switch {
		case next > 0 && change.Version <= all[next-1]: // a repeat
		case change.Version == all[next]:
			w.next[shard]++
		default:
			w.t.Errorf("version %d has overtaken %d", change.Version, all[next])
		}
	}
	return nil
}

func (w *world) startConsumer(running *sync.WaitGroup) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	pauses := backoff.Policy{First: time.Millisecond, Longest: 8 * time.Millisecond}
	consumer := feed.Consumer{Deliver: w.deliver, AfterFailure: pauses, AfterStoreFailure: pauses, Warn: func(string, error) {}}
	running.Go(func() { w.queue.Consume(ctx, consumer) })
	return stop
}

func TestEveryChangeIsDeliveredInOrderAndThenRemoved(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{Backend: storage.NewMemory(), t: t, random: rand.New(rand.NewPCG(seed, 0)), failing: true}
			w.queue = feed.New("kind", "feed", w)
			for shard := range uint16(shards) {
				w.queue.Open(shard, false)
			}
			var running sync.WaitGroup
			stop := w.startConsumer(&running)
			for version := range uint64(300) {
				w.change(version + 1)
				switch shard := uint16(w.upTo(40)); {
				case shard < shards:
					w.queue.Close(shard)
					w.queue.Open(shard, true)
				case shard == shards:
					stop()
					stop = w.startConsumer(&running)
				}
			}
			w.mu.Lock()
			w.failing = false
			w.mu.Unlock()
			time.Sleep(10 * time.Second)
			oldest, trouble := w.queue.Status()
			testutil.OK(t, trouble)
			testutil.Equal(t, oldest, 0)
			stop()
			running.Wait()
			for shard := range shards {
				testutil.Equal(t, w.next[shard], len(w.committed[shard]))
			}
			for shard := range uint16(shards) {
				testutil.Are(t, testutil.Must(w.Keys(t.Context(), records.Shard{Kind: "kind", Index: shard}.Changes("feed"))))
			}
		})
	}
}

func TestTheOldestChangeIsKnownWithNoConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Backend: storage.NewMemory(), t: t, random: rand.New(rand.NewPCG(1, 0))}
		w.queue = feed.New("kind", "feed", w)
		w.change(5)
		for shard := range uint16(shards) {
			w.queue.Open(shard, true)
		}
		w.change(9)
		testutil.OK(t, w.queue.Survey(t.Context()))
		testutil.Equal(t, testutil.Must(w.queue.Status()), 5)
	})
}
