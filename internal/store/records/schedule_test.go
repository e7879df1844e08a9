package records_test

import (
	"encoding/hex"
	"testing"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

func TestTheIDOfAnOccurrenceIsPinned(t *testing.T) {
	r := &storev1.Reminder{Id: []byte("id"), Schedule: "@daily", Due: 2000, Failed: 1000}
	testutil.Equal(t, hex.EncodeToString([]byte(records.FailedID(r))), "166b526611b22beda27cfe12322c46be")
}

func TestAnEntityWithAScheduleIsReadUpToFormat2(t *testing.T) {
	entity := &storev1.Entity{Format: 2, Reminders: []*storev1.Reminder{{}, {Schedule: "@daily"}}}
	testutil.OK(t, testutil.Err(records.DecodeEntity(records.Encode(entity))))
	entity.Format = 3
	testutil.Is(t, testutil.Err(records.DecodeEntity(records.Encode(entity))), records.ErrNewer)
}
