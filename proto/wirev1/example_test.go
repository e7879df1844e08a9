package wirev1_test

import (
	"fmt"
	"log"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/wirev1"
)

// A request from the node "client", as it is published to another node's subject.
func Example() {
	data, err := proto.Marshal(&wirev1.Frame{
		Node: "client", Sequence: 3, FlowControl: true, Received: 2,
		Envelopes: []*wirev1.Envelope{{
			Kind:       wirev1.Envelope_KIND_SEND,
			Address:    []byte("greet"),
			Body:       &wirev1.Body{Encoding: "json", Data: []byte(`"Ada"`)},
			ReplyRoute: &wirev1.ReplyRoute{Id: 1, TimeoutNanos: int64(30 * time.Second)},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}

	var frame wirev1.Frame
	if err := proto.Unmarshal(data, &frame); err != nil {
		log.Fatal(err)
	}
	request := frame.GetEnvelopes()[0]
	fmt.Printf("%s asks %s: %s\n", frame.GetNode(), request.GetAddress(), request.GetBody().GetData())
	// Output: client asks greet: "Ada"
}
