package storev1_test

import (
	"encoding/hex"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/storev1"
)

// These bytes are version 1 of shared data. Stores hold them: they never change.
var sharedGolden = map[string]proto.Message{
	"080110011a05224164612220e807": &storev1.MapValue{
		Format: 1, Encoding: storev1.Encoding_ENCODING_JSON, Data: []byte(`"Ada"`), Expires: 1000,
	},
	"08011005":                   &storev1.Counter{Format: 1, Value: -3},
	"080110071a0161220162220163": &storev1.Lock{Format: 1, Token: 7, Holder: "a", Waiting: []string{"b", "c"}},
}

func TestVersion1OfSharedDataIsPinned(t *testing.T) {
	for want, message := range sharedGolden {
		data, err := proto.Marshal(message)
		if got := hex.EncodeToString(data); err != nil || got != want {
			t.Fatalf("%T is now %s (%v)", message, got, err)
		}
		decoded := message.ProtoReflect().New().Interface()
		if err := proto.Unmarshal(data, decoded); err != nil || !proto.Equal(decoded, message) {
			t.Errorf("the golden %T decodes as %v (%v)", message, decoded, err)
		}
	}
}
