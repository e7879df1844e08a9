package storev1_test

import (
	"encoding/hex"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

// These bytes are the records of indexes and feeds, with every field set. Stores hold them: they never change.
var goldenProjections = map[string]proto.Message{
	"0a100a01691001180320042a016b30013805": &storev1.Ledger{Projections: []*storev1.Projection{{
		Id: []byte("i"), Feed: true, Stage: storev1.Projection_STAGE_STALE, Began: 4, After: []byte("k"), Skipping: true, Schema: 5,
	}}},
	"0a016e1002180322016c": &storev1.Feed{Name: "n", Since: 2, Hosted: 3, Holders: []string{"l"}},
	"0a016b12031a0131":     &storev1.Change{Key: []byte("k"), State: &storev1.State{Data: []byte("1")}},
}

func TestTheRecordsOfProjectionsArePinned(t *testing.T) {
	for want, message := range goldenProjections {
		testutil.Equal(t, hex.EncodeToString(testutil.Must(proto.Marshal(message))), want)
	}
}
