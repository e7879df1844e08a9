package storev1_test

import (
	"encoding/hex"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/storev1"
)

// Stores hold these bytes: they never change.
func TestTheFieldsThatRaiseAFormatArePinned(t *testing.T) {
	for want, message := range map[string]proto.Message{
		"080212026964": &storev1.Meta{Format: 2, Id: "id"},
		"08074002":     &storev1.Writer{Commit: 7, Format: 2},
		"1002308001":   &storev1.Kind{Revision: 2, SealedShards: 128},
	} {
		data, err := proto.Marshal(message)
		got := hex.EncodeToString(data)
		if err != nil || got != want {
			t.Errorf("%T was %s and is now %s (%v)", message, want, got, err)
		}
	}
}
