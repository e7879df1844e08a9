package storev1_test

import (
	"encoding/hex"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

// These bytes are the records of workflows, with every field set. Stores hold them: they never change.
var goldenWorkflows = []struct {
	hex     string
	message proto.Message
}{
	{"080110e80718d00f20032a031201693201643a0312017242030a01654a030a016b52030a016e5804600568067001780180010788010192010170980108a00101a80101", &storev1.Run{
		State: storev1.RunState_RUN_STATE_RUNNING, Started: 1000, Ended: 2000, Version: 3,
		Input: &storev1.Value{Data: []byte("i")}, Identity: []byte("d"), Result: &storev1.Value{Data: []byte("r")},
		Error: &storev1.Error{Text: []byte("e")}, Parent: &storev1.ReplyTo{Kind: "k"},
		Trace: []*storev1.Header{{Name: []byte("n")}}, Mail: 4, Signals: 5, SignalBytes: 6, Cancelled: true, Active: true,
		Resumed: 7, Failing: true, ParkedBy: []byte("p"), ParkedVersion: 8, Fatal: true, Purging: true,
	}},
	{"08e80712030a01651a01732002", &storev1.RunSummary{
		Ended: 1000, Error: &storev1.Error{Text: []byte("e")}, Step: []byte("s"), Attempts: 2,
	}},
	{"08011201311a0173", &storev1.Value{
		Encoding: storev1.Encoding_ENCODING_JSON, Data: []byte("1"), Shape: []byte("s"),
	}},
	{"0a017410001a016d2001280130013801", &storev1.Error{
		Text: []byte("t"), Code: new(int64(0)), Message: []byte("m"), Cancelled: true, Timeout: true, IdReused: true,
		NotFound: true,
	}},
	{"0a017012016e18052201742a016b", &storev1.Step{
		Place: []byte("p"), Name: []byte("n"), Sort: storev1.Step_SORT_CALL, Target: "t", Key: []byte("k"),
	}},
	{"0802100418e807220312016e2805300338d00f42031201764a030a0165", &storev1.Entry{
		Format: 2, Event: storev1.Entry_EVENT_FAILING, At: 1000, Step: &storev1.Step{Name: []byte("n")}, Started: 5,
		Attempts: 3, Until: 2000, Value: &storev1.Value{Data: []byte("v")}, Error: &storev1.Error{Text: []byte("e")},
	}},
	{"080210e8071a0173220174280132031201763a030a0165", &storev1.Mail{
		Format: 2, At: 1000, Signal: "s", Token: []byte("t"), Cancel: true, Value: &storev1.Value{Data: []byte("v")},
		Error: &storev1.Error{Text: []byte("e")},
	}},
	{"0a031201691201641a030a016b", &storev1.RunStart{
		Input: &storev1.Value{Data: []byte("i")}, Identity: []byte("d"), Parent: &storev1.ReplyTo{Kind: "k"},
	}},
	{"080112031201721a030a016522023003", &storev1.RunReport{
		State: storev1.RunState_RUN_STATE_RUNNING, Result: &storev1.Value{Data: []byte("r")},
		Error: &storev1.Error{Text: []byte("e")}, Running: []*storev1.Entry{{Attempts: 3}},
	}},
	{"080242090a016b1201791a0174", &storev1.Message{
		Format: 2, ReplyTo: &storev1.ReplyTo{Kind: "k", Key: []byte("y"), Token: []byte("t")},
	}},
	{"b00102ba01020100", &storev1.Run{FatalParkings: 2, LowerVersions: []int64{1, 0}}},
	// Flags alone, since two that changed places would give the same bytes above.
	{"7001", &storev1.Run{Cancelled: true}},
	{"7801", &storev1.Run{Active: true}},
	{"880101", &storev1.Run{Failing: true}},
	{"a00101", &storev1.Run{Fatal: true}},
	{"a80101", &storev1.Run{Purging: true}},
	{"2001", &storev1.Error{Cancelled: true}},
	{"2801", &storev1.Error{Timeout: true}},
	{"3001", &storev1.Error{IdReused: true}},
	{"3801", &storev1.Error{NotFound: true}},
}

func TestTheRecordsOfWorkflowsArePinned(t *testing.T) {
	for _, g := range goldenWorkflows {
		testutil.Equal(t, hex.EncodeToString(testutil.Must(proto.Marshal(g.message))), g.hex)
		decoded := g.message.ProtoReflect().New().Interface()
		testutil.OK(t, proto.Unmarshal(testutil.Must(hex.DecodeString(g.hex)), decoded))
		if !proto.Equal(decoded, g.message) {
			t.Errorf("the golden %T decodes as %v", g.message, decoded)
		}
	}
}

func TestTheEnumsOfWorkflowsArePinned(t *testing.T) {
	pinned := func(numbers map[string]int32, prefix string, names ...string) {
		for i, name := range names {
			if numbers[prefix+name] != int32(i+1) {
				t.Errorf("%s%s was %d and is now %d", prefix, name, i+1, numbers[prefix+name])
			}
		}
	}
	pinned(storev1.RunState_value, "RUN_STATE_", "RUNNING", "PARKED", "SUCCEEDED", "FAILED", "CANCELLED", "FAILING")
	pinned(storev1.Step_Sort_value, "SORT_", "STEP", "SLEEP", "WAIT", "SEND", "CALL", "CHILD")
	pinned(storev1.Entry_Event_value, "EVENT_", "BEGUN", "ENDED", "CANCELLED", "FAILING")
}
