package jetstore_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// BenchmarkCommit writes a lease's record by compare-and-set, and so many records of 256 bytes with it.
// Its bare case sends the same records to a plain stream as atomic batches, with no condition and no rollup.
func BenchmarkCommit(b *testing.B) {
	for _, replicas := range []int{1, 3} {
		s := newStore(b, connect(b, startServers(b, replicas)[0].URL()), replicas)
		backend := s.open()
		version := testutil.Must(commit(backend, put("lease", "")))
		for _, records := range []int{0, 1, 256} {
			b.Run(fmt.Sprintf("servers=%d/records=%d", replicas, records), func(b *testing.B) {
				writes := make([]storage.Write, 1+records)
				for i := range writes {
					writes[i] = storage.Put(key(strconv.Itoa(i)), make([]byte, 256))
				}
				for b.Loop() {
					writes[0] = put("lease", "").If(version)
					version = testutil.Must(commit(backend, writes...))
				}
				b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
			})
		}
		s.create(jetstream.StreamConfig{Name: "bare", Subjects: []string{"bare.*"}, Replicas: replicas, AllowAtomicPublish: true, MaxMsgsPerSubject: 1})
		b.Run(fmt.Sprintf("servers=%d/records=256/bare", replicas), func(b *testing.B) { commitBare(b, s.js.Conn(), 256) })
	}
}

func commitBare(b *testing.B, conn *nats.Conn, records int) {
	value := make([]byte, 256)
	for b.Loop() {
		id := []string{rand.Text()}
		for i := 1; i <= records; i++ {
			msg := &nats.Msg{Subject: "bare." + strconv.Itoa(i), Data: value, Header: nats.Header{"Nats-Batch-Id": id, "Nats-Batch-Sequence": {strconv.Itoa(i)}}}
			if i < records {
				testutil.OK(b, conn.PublishMsg(msg))
				continue
			}
			msg.Header.Set("Nats-Batch-Commit", "1")
			if ack := testutil.Must(conn.RequestMsg(msg, testutil.Patience)).Data; len(ack) == 0 || bytes.Contains(ack, []byte(`"error"`)) {
				b.Fatalf("the batch was refused: %s", ack)
			}
		}
	}
	b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
}

func BenchmarkPage(b *testing.B) {
	storagetest.BenchmarkPage(b, func(b *testing.B) storage.Backend { return loneStore(b).open() })
}

func BenchmarkDrain(b *testing.B) {
	storagetest.BenchmarkDrain(b, func(b *testing.B) storage.Backend { return loneStore(b).open() })
}

// BenchmarkSearchForMail lists the names and shards of the inboxes of 200 kinds.
func BenchmarkSearchForMail(b *testing.B) {
	backend, stored := loneStore(b).open(), 0
	for _, count := range []int{0, 200_000, 1_000_000} {
		b.Run("sends="+strconv.Itoa(count), func(b *testing.B) {
			var keys []storage.Key
			for ; stored < count; stored++ {
				p := storage.Partition{Table: storage.Inboxes, Name: strconv.Itoa(stored % 200), Shard: uint16(stored % 127)}
				keys = append(keys, storage.Key{Partition: p, ID: strconv.Itoa(stored)})
			}
			putAll(backend, keys)
			began := time.Now()
			testutil.Must(backend.Names(ctx, storage.Inboxes))
			b.Log("the first listing of names took", time.Since(began))
			b.Run("names", func(b *testing.B) {
				for b.Loop() {
					testutil.Must(commit(backend, put("lease", "")))
					testutil.Equal(b, len(testutil.Must(backend.Names(ctx, storage.Inboxes))), min(count, 200))
				}
			})
			b.Run("shards", func(b *testing.B) {
				for b.Loop() {
					testutil.Must(backend.Shards(ctx, storage.Inboxes, "7"))
				}
			})
		})
	}
}
