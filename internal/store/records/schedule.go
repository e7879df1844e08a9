package records

import (
	"slices"
	"strconv"

	"github.com/vertigo/vertigo/proto/storev1"
)

// A reminder with a schedule stays in its entity's record, with one ID and one body. Each of its times is an occurrence,
// with an ID of its own. The record has two of those: the next, and the latest that has failed, until that is resolved.

// ScheduleFormat is the format of an entity that has a schedule, and of its store.
const ScheduleFormat = 2

// EntityFormat returns the format of an entity with those reminders.
func EntityFormat(reminders []*storev1.Reminder) uint32 {
	if slices.ContainsFunc(reminders, Repeats) {
		return ScheduleFormat
	}
	return Format
}

// Repeats reports whether a reminder has a schedule.
func Repeats(r *storev1.Reminder) bool { return r.GetSchedule() != "" }

// OccurrenceID returns the Turn.ID of a schedule's occurrence at a time.
func OccurrenceID(r *storev1.Reminder, at int64) string {
	return Digest("occurrence", string(r.GetId()), strconv.FormatInt(at, 10))[:StampSize]
}

// FailedID returns the ID of the turn that a reminder's attempts are of, which names its Stuck record.
func FailedID(r *storev1.Reminder) string {
	if Repeats(r) {
		return OccurrenceID(r, r.GetFailed())
	}
	return string(r.GetId())
}

// Try is a reminder's next turn.
type Try struct {
	// Due is Never if the reminder only waits for a Retry.
	Due int64
	// IsNew says that it is the first try of a schedule's next occurrence.
	IsNew bool
}

// NextTry returns that of a reminder.
func NextTry(r *storev1.Reminder) Try {
	switch {
	case !Repeats(r) && r.GetParked():
		return Try{Due: Never}
	case !Repeats(r):
		return Try{Due: r.GetDue()}
	case r.GetAttempts() > 0 && !r.GetParked() && r.GetRetry() <= r.GetDue():
		return Try{Due: r.GetRetry()}
	}
	return Try{Due: r.GetDue(), IsNew: true}
}
