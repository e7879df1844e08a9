package records_test

import (
	"fmt"
	"testing"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

func TestTheKeysOfWorkflowsAreThoseOfFormat2(t *testing.T) {
	at := records.At(records.WorkflowPrefix+"job", "ada")
	for want, key := range map[string]storage.Key{
		`e "workflow/job" 110 "ada" ""`:                  at.Entity(),
		`j "workflow/job" 110 "ada" "j\x00\x00\x01\x02"`: at.Entry(258),
		`j "workflow/job" 110 "ada" "m\x01\x02\x03\x04"`: at.Mail(0x01020304),
		`j "workflow/job" 110 "ada" "fplace"`:            at.Failing("place"),

		`u "workflow/job" 1 "\x7f\xff\xff\xff\xff\xff\xfe\xfdada" ""`: at.Listed(storev1.RunState_RUN_STATE_RUNNING, 258),
		`u "workflow/job" 6 "\x7f\xff\xff\xff\xff\xff\xff\xffada" ""`: at.Listed(storev1.RunState_RUN_STATE_FAILING, 0),
	} {
		testutil.Equal(t, fmt.Sprintf("%c %q %d %q %q", key.Table, key.Name, key.Shard, key.ID, key.Item), want)
	}
	shapes := records.ValueShapes
	testutil.Equal(t, fmt.Sprintf("%c %q %d %q", shapes.Table, shapes.Name, shapes.Shard, shapes.ID), `k "workflow/" 0 "value shapes"`)
	testutil.Equal(t, records.WorkflowFormat, 2)
}

func TestTheKeysOfWorkflowsGiveBackTheirParts(t *testing.T) {
	at := records.At("workflow/job", "a\xff")
	for sort, key := range map[byte]storage.Key{records.EntryItem: at.Entry(1 << 31), records.MailItem: at.Mail(1 << 31)} {
		gotSort, number := records.ParseJournalItem(key.Item)
		testutil.Equal(t, gotSort, sort)
		testutil.Equal(t, number, 1<<31)
	}
	const parked = storev1.RunState_RUN_STATE_PARKED
	listed := at.Listed(parked, 946684800e9)
	key, started := records.ParseListed(listed)
	testutil.Equal(t, key, "a\xff")
	testutil.Equal(t, started, 946684800e9)
	testutil.Equal(t, listed.Partition, records.RunsIn("workflow/job", parked).Partition)
}
