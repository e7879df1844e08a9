package storev1_test

import (
	"fmt"
	"log"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/proto/storev1"
)

// The record of an entity whose state is kept as JSON.
func Example() {
	data, err := proto.Marshal(&storev1.Entity{
		Format: 1,
		State:  &storev1.State{Schema: 2, Encoding: storev1.Encoding_ENCODING_JSON, Data: []byte(`{"Price":120}`)},
	})
	if err != nil {
		log.Fatal(err)
	}

	var record storev1.Entity
	if err := proto.Unmarshal(data, &record); err != nil {
		log.Fatal(err)
	}
	state := record.GetState()
	fmt.Printf("schema %d: %s\n", state.GetSchema(), state.GetData())
	// Output: schema 2: {"Price":120}
}
