package crash

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	bidders    = 24
	lotsAtOnce = 16
	bidsPerLot = 8
)

// load bids, and keeps its own record of what was acknowledged. Every call is repeated until it is answered, so
// the program must have exactly what the record has.
type load struct {
	*client
	next atomic.Int64
	stop atomic.Bool

	mu        sync.Mutex
	deposited map[string]int64
	lots      map[string]map[int]bid // by name, and the bid's number
	accepted  int
	refused   int
}

// start returns a function that waits for the calls under way.
func (l *load) start(seed, clients uint64) (stop func()) {
	l.deposited, l.lots = map[string]int64{}, map[string]map[int]bid{}
	var running sync.WaitGroup
	for i := range clients {
		running.Go(func() {
			random := rand.New(rand.NewPCG(seed, i+1))
			for !l.stop.Load() && l.t.Context().Err() == nil {
				n := l.next.Add(1)
				round := n / lotsAtOnce
				name := fmt.Sprint("lot-", round/bidsPerLot, "-", random.IntN(lotsAtOnce))
				l.bid(fmt.Sprint(n), name, bid{fmt.Sprint("bidder-", random.IntN(100)), round%bidsPerLot*10 + 1 + random.Int64N(10)})
			}
		})
	}
	l.t.Cleanup(running.Wait)
	return func() {
		l.stop.Store(true)
		running.Wait()
	}
}

// bid opens the lot and fills the wallet as they prove to be needed, so that kills land amid those calls too.
func (l *load) bid(key, name string, b bid) {
	for try := 0; ; try++ {
		var reply struct{ Number int }
		body := fmt.Sprintf(`{"bidder": %q, "amount": %d}`, b.Bidder, b.Amount)
		switch status := l.call(http.MethodPost, "/lots/"+name+"/bids", key, body, &reply); status {
		case http.StatusNotFound:
			if !l.succeeds(http.MethodPut, "/lots/"+name, "open", `{"seller": "seller-of-`+name+`", "seconds": 1}`) {
				return
			}
			l.record(func() { l.lot(name) })
		case http.StatusPaymentRequired:
			if !l.succeeds(http.MethodPost, "/wallets/"+b.Bidder+"/deposits", fmt.Sprint(key, "-", try), `{"amount": 200}`) {
				return
			}
			l.record(func() { l.deposited[b.Bidder] += 200 })
		case http.StatusConflict:
			l.record(func() { l.refused++ })
			return
		case http.StatusOK:
			l.record(func() {
				if other, taken := l.lot(name)[reply.Number]; taken {
					l.t.Errorf("%s gave number %d to both %v and %v", name, reply.Number, other, b)
				}
				l.lot(name)[reply.Number] = b
				l.accepted++
			})
			return
		default:
			l.t.Errorf("a bid for %s got status %d", name, status)
			l.stop.Store(true)
			return
		}
	}
}

func (l *load) succeeds(method, path, key, body string) bool {
	status := l.call(method, path, key, body, nil)
	if status != http.StatusOK {
		l.t.Errorf("%s %s: status %d", method, path, status)
		l.stop.Store(true)
	}
	return status == http.StatusOK
}

func (l *load) record(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *load) lot(name string) map[int]bid {
	if l.lots[name] == nil {
		l.lots[name] = map[int]bid{}
	}
	return l.lots[name]
}
