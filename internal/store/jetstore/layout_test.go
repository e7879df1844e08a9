package jetstore_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// The layout is a stored format: a change to testdata/layout1.txt is a new layout.
func TestTheLayoutIsPinned(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1)[0].URL())
	s := namedStore(t, conn, "shop", 1)
	sent := testutil.Must(conn.SubscribeSync(s.subject(">")))
	b := s.open()

	lease := storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: "lease"}
	mail := storage.Key{Partition: storage.Partition{Table: storage.Inboxes, Name: "a.b *", Shard: 300}, ID: "\x00\xff>", Item: "item"}
	receipt := storage.Put(storage.Key{Partition: storage.Partition{Table: storage.Receipts, Name: "kind", Shard: 127}, ID: "k", Item: "h"}, nil)
	value := storage.Put(storage.Key{Partition: storage.Partition{Table: storage.MapValues, Name: "map"}, ID: "k"}, []byte("brief"))
	receipt.TTL, value.TTL = 25*time.Hour, time.Hour+time.Millisecond
	version := testutil.Must(commit(b, storage.Put(lease, []byte("1")).If(0)))
	testutil.Must(commit(b, storage.Put(lease, []byte("2")).If(version), put("lot-7", "state"), storage.Put(mail, nil), receipt, value))
	s.awaitCopy(storage.MapValues)
	testutil.Must(commit(b, storage.Delete(mail)))

	c := s.CachedInfo().Config
	c.Metadata, c.Duplicates = nil, 0 // which the server chooses
	got := string(testutil.Must(json.MarshalIndent(c, "", "  "))) + "\n"
	// A barrier follows a commit that is slow, so the sequences are given as they would be with none.
	sequences, barriers := map[string]string{"0": "0"}, 0
	for n := 0; n < 11; {
		msg := testutil.Must(sent.NextMsg(testutil.Patience))
		if msg.Subject == s.subject("barrier") {
			barriers++
			continue
		}
		got += describe(msg, sequences)
		sequences[strconv.Itoa(n+barriers)] = strconv.Itoa(n) // the second, a probe of the batch limit, is not stored
		n++
	}
	if want := string(testutil.Must(os.ReadFile("testdata/layout1.txt"))); got != want {
		t.Errorf("the layout is now:\n%s", got)
	}
}

// describe leaves out what differs from run to run.
func describe(msg *nats.Msg, sequences map[string]string) string {
	text := fmt.Sprintf("\n%s\n", msg.Subject)
	for _, name := range slices.Sorted(maps.Keys(msg.Header)) {
		value := msg.Header.Get(name)
		if _, err := time.Parse(time.RFC3339Nano, value); err == nil {
			value = "(a time)"
		} else if name == jetstream.ExpectedLastSubjSeqHeader || name == "Vertigo-Version" {
			value = sequences[value]
		} else if name == "Nats-Batch-Id" {
			value = "(random)"
		} else if name == "Nats-TTL" && msg.Header.Get("Vertigo-Written") != "" && len(value) == len("3600") {
			value = "(what is left)"
		}
		text += fmt.Sprintf("  %s: %s\n", name, value)
	}
	if strings.HasSuffix(msg.Subject, ".identity") {
		return text + fmt.Sprintf("  (%d random bytes)\n", len(msg.Data))
	}
	return text + fmt.Sprintf("  %q\n", msg.Data)
}

// Each line of testdata/format2.txt is the end of a subject, and its payload. The file never changes.
func TestTheSubjectsOfFormat2ArePinned(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1)[0].URL())
	written, read := newStore(t, conn, 1), newStore(t, conn, 1)
	testutil.Must(commit(written.open(), storagetest.Format2()...))
	read.open() // which gives the stream its identity
	for line := range strings.Lines(string(testutil.Must(os.ReadFile("testdata/format2.txt")))) {
		var subject, payload string
		testutil.Must(fmt.Sscanf(line, "%s %q", &subject, &payload))
		testutil.Equal(t, string(testutil.Must(written.GetLastMsgForSubject(ctx, written.subject(subject))).Data), payload)
		testutil.Must(read.js.Publish(ctx, read.subject(subject), []byte(payload)))
	}
	storagetest.HoldsFormat2(t, read.open())
}

func TestAStreamThatIsUnfitIsRefused(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1)[0].URL())
	js := testutil.Must(jetstream.New(conn))
	refused := func(want string, edit func(*jetstream.StreamConfig), fill ...*nats.Msg) {
		t.Helper()
		config := jetstore.StreamConfig("unfit", 1)
		edit(&config)
		testutil.Must(js.CreateStream(ctx, config))
		for _, msg := range fill {
			testutil.Must(js.PublishMsg(ctx, msg))
		}
		err := testutil.Err(jetstore.Open(context.Background(), conn, "unfit"))
		testutil.Is(t, err, jetstore.ErrUnfit)
		testutil.Says(t, err, want)
		testutil.OK(t, js.DeleteStream(ctx, config.Name))
	}
	for want, edit := range map[string]func(*jetstream.StreamConfig){
		"max_age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"memory":               func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"retention":            func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"discards":             func(c *jetstream.StreamConfig) { c.Discard, c.MaxBytes = jetstream.DiscardOld, 1<<20 },
		"max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 1 },
		"allow_rollup_hdrs":    func(c *jetstream.StreamConfig) { c.AllowRollup = false },
		"max_msg_size":         func(c *jetstream.StreamConfig) { c.MaxMsgSize = 1000 },
		"allow_atomic":         func(c *jetstream.StreamConfig) { c.AllowAtomicPublish = false },
		"each write to":        func(c *jetstream.StreamConfig) { c.Subjects = []string{"elsewhere"} },
	} {
		refused(want, edit)
	}
	asItIs := func(*jetstream.StreamConfig) {}
	refused("never one", asItIs, nats.NewMsg("vertigo.unfit.store.other"))
	refused(`layout "2"`, asItIs, &nats.Msg{Subject: "vertigo.unfit.store.identity", Header: nats.Header{"Vertigo-Layout": {"2"}}})
}

func TestAnOldServerIsRefused(t *testing.T) {
	for _, version := range []string{"2.9.10", "2.11.17", "1.14.0", "unknown"} {
		testutil.Is(t, jetstore.CheckServer(version), jetstore.ErrUnfit)
		testutil.Says(t, jetstore.CheckServer(version), version, "2.12 or later", "WithStore")
	}
	for _, version := range []string{"2.12.0", "2.100.1-beta", "3.0.0"} {
		testutil.OK(t, jetstore.CheckServer(version))
	}
}
