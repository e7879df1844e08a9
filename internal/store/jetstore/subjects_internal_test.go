package jetstore

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// A real server's pages have 100,000 subjects, so its requests are diverted to a responder that has small ones.
func TestPagesOfSubjectsMissNoneWhileOthersAreDeleted(t *testing.T) {
	const limit, count = 20, 200
	broker := testbroker.Configured(t, `mappings { "$JS.API.STREAM.INFO.paged": pages }`)
	conn := testutil.Must(nats.Connect(broker.URL()))
	defer conn.Close()
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf("s.%03d", i))
	}
	stored, asked := slices.Clone(all), 0
	testutil.Must(conn.Subscribe("pages", func(msg *nats.Msg) {
		var request infoRequest
		_ = json.Unmarshal(msg.Data, &request)
		asked++
		if asked == 6 { // more than the pages overlap
			stored = stored[2*limit:]
		}
		info := streamInfo{Total: len(stored), Limit: limit}
		info.State.Subjects = map[string]uint64{}
		for _, subject := range stored[min(request.Offset, len(stored)):min(request.Offset+limit, len(stored))] {
			info.State.Subjects[subject] = 1
		}
		_ = msg.Respond(testutil.Must(json.Marshal(info)))
	}))
	b := &backend{replies: testutil.Must(subscribe(conn)), stream: "paged"}
	got := testutil.Must(b.subjects(t.Context(), "s.*"))
	testutil.Are(t, got[len(got)-(count-2*limit):], all[2*limit:]...)
}
