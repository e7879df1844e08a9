package calendar_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/entity/calendar"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func utc(text string) time.Time { return testutil.Must(time.Parse("2006-01-02 15:04", text)) }

func TestABadScheduleIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                              "no times",
		" \t":                           "no times",
		"CRON_TZ=UTC":                   "no times",
		"CRON_TZ=x":                     `zone "x"`,
		"TZ=":                           "must have a name",
		"TZ=UTC TZ=UTC":                 "two zones",
		"CRON_TZ= 0 9 * * *":            "must have a name",
		"CRON_TZ=Local 0 9 * * *":       "must have a name",
		"CRON_TZ=localtime @daily":      "must have a name",
		"CRON_TZ=Europe//Lisbon @daily": "must have a name",
		"CRON_TZ=Mars/Gale @every 1s":   "Mars/Gale",
		"0 9 * *":                       "5 fields",
		"0 0 9 * * *":                   "5 fields",
		"60 * * * *":                    "above maximum",
		"*/0 * * * *":                   "positive",
		"*-5 * * * *":                   "cannot begin",
		", * * * *":                     "only commas",
		"0 0 30 2 *":                    "never comes",
		"0 0 31 4,6 *":                  "never comes",
		"\xff * * * *":                  "UTF-8",
		"@reboot":                       "unrecognized",
		"@daily 9":                      "unrecognized",
		"@every":                        "one duration",
		"@every 1h 30m":                 "one duration",
		"@every 1d":                     "unknown unit",
		"@every 0s":                     "positive",
		"@every -5s":                    "positive",
		"@every 1500us":                 "milliseconds",
	} {
		testutil.Says(t, testutil.Err(calendar.Parse(text)), fmt.Sprintf("%q", text), cause)
	}
}

func TestTheTimesOfASchedule(t *testing.T) {
	for _, c := range []struct{ name, text, from, want string }{
		{"UTC unless named", " 0  9 * * * ", "2027-07-01 09:00", "07-02 09:00, 07-03 09:00"},
		{"a zone", "TZ=Asia/Kolkata\t@daily", "2027-07-01 09:00", "07-01 18:30, 07-02 18:30"},
		{"either day", "0 0 3 * MON", "2027-07-01 09:00", "07-03 00:00, 07-05 00:00"},
		{"a gap", "CRON_TZ=Europe/Lisbon 30 1 * * *", "2027-03-27 00:00", "03-27 01:30, 03-28 01:00, 03-29 00:30"},
		{"two in a gap", "CRON_TZ=Europe/Lisbon 0,30 1 * * *", "2027-03-28 00:00", "03-28 01:00, 03-29 00:00"},
		{"an overlap", "CRON_TZ=Europe/Lisbon 30 1 * * *", "2027-10-30 00:00", "10-30 00:30, 10-31 00:30, 11-01 01:30"},
		{"a step of an hour", "CRON_TZ=Europe/Lisbon */60 1 * * *", "2027-10-30 12:00", "10-31 00:00, 11-01 01:00"},
		{"begun in an overlap", "CRON_TZ=Europe/Lisbon 30 1 * * *", "2027-10-31 01:10", "11-01 01:30"},
		{"no midnight", "CRON_TZ=America/Havana @daily", "2027-03-13 00:00", "03-13 05:00, 03-14 05:00, 03-15 04:00"},
		{"two midnights", "CRON_TZ=America/Havana @daily", "2027-11-06 12:00", "11-07 04:00, 11-08 05:00"},
		{"hourly in a gap", "CRON_TZ=Europe/Lisbon 30 * * * *", "2027-03-28 00:00", "03-28 00:30, 03-28 01:30, 03-28 02:30"},
		{"hourly in an overlap", "CRON_TZ=Europe/Lisbon @hourly", "2027-10-30 23:30", "10-31 00:00, 10-31 01:00, 10-31 02:00"},
		{"frequent in an overlap", "CRON_TZ=Europe/Lisbon */30 1 * * *", "2027-10-31 00:10", "10-31 00:30, 10-31 01:00, 10-31 01:30, 11-01 01:00"},
		{"an interval in a gap", "CRON_TZ=Europe/Lisbon @every 24h", "2027-03-27 09:00", "03-28 09:00, 03-29 09:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, at := testutil.Must(calendar.Parse(c.text)), utc(c.from)
			for want := range strings.SplitSeq(c.want, ", ") {
				at = s.Next(at, at)
				testutil.Equal(t, at, utc("2027-"+want))
			}
		})
	}
}

func TestALeapDayComesAfterEightYears(t *testing.T) {
	from := utc("2096-03-01 00:00")
	testutil.Equal(t, testutil.Must(calendar.Parse("TZ=Europe/Lisbon 0 0 29 2 *")).Next(from, from), utc("2104-02-29 00:00"))
}

// These change at midnight, just before it, by half an hour, by two hours, or backwards in summer.
var oddZones = []string{
	"Europe/Lisbon", "America/New_York", "America/Havana", "America/Santiago", "America/Nuuk", "Asia/Beirut",
	"Australia/Lord_Howe", "Pacific/Chatham", "Antarctica/Troll", "Africa/Casablanca",
}

// Zones have tables for the first of these leap years, and mostly only rules for the second.
var years = []int{2024, 2040}

func TestADailyTimeComesOnceEachDayAsTheClockFirstReachesIt(t *testing.T) {
	for _, name := range oddZones {
		zone := testutil.Must(time.LoadLocation(name))
		reading := func(at time.Time) int64 {
			_, offset := at.In(zone).Zone()
			return at.Unix() + int64(offset)
		}
		for _, year := range years {
			for _, minutes := range []int{0, 30, 60, 105, 120, 135, 170, 180, 210, 23 * 60, 23*60 + 30} {
				s := testutil.Must(calendar.Parse(fmt.Sprintf("CRON_TZ=%s %d %d * * *", name, minutes%60, minutes/60)))
				at := time.Date(year, 1, 1, 0, 0, -1, 0, zone)
				for day := 1; day < 370; day++ {
					at = s.Next(at, at)
					want := time.Date(year, 1, day, 0, minutes, 0, 0, time.UTC).Unix()
					latest := max(reading(at.Add(-time.Second)), reading(at.Add(-30*time.Minute)), reading(at.Add(-time.Hour)), reading(at.Add(-2*time.Hour)))
					if reading(at) < want || latest >= want {
						t.Fatalf("%v comes at %v for day %d", s, at.In(zone), day)
					}
				}
			}
		}
	}
}

func TestAFrequentTimeKeepsItsPaceThroughEveryChange(t *testing.T) {
	for _, name := range oddZones {
		s := testutil.Must(calendar.Parse("CRON_TZ=" + name + " */30 * * * *"))
		for _, year := range years {
			for at := s.Next(time.Time{}, time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)); at.Year() == year; at = at.Add(30 * time.Minute) {
				next := s.Next(at, at)
				if next.Sub(at) != 30*time.Minute {
					t.Fatalf("%v comes at %v after %v", s, next, at)
				}
			}
		}
	}
}

func TestAnIntervalCountsFromItsLastTimeHoweverLateThatRan(t *testing.T) {
	s, last := testutil.Must(calendar.Parse("@every 1500ms")), utc("2027-01-01 00:00").Add(7*time.Microsecond)
	for late, want := range map[time.Duration]time.Duration{
		-time.Hour:              1500 * time.Millisecond,
		0:                       1500 * time.Millisecond,
		1499 * time.Millisecond: 1500 * time.Millisecond,
		1500 * time.Millisecond: 3 * time.Second,
		time.Hour + time.Second: time.Hour + 1500*time.Millisecond,
	} {
		testutil.Equal(t, s.Next(last, last.Add(late)).Sub(last), want)
	}
}

func FuzzAScheduleThatIsAcceptedComes(f *testing.F) {
	for _, text := range []string{"CRON_TZ=Europe/Lisbon */5 1-3 29 feb ?", "TZ=UTC  @weekly", "@every 2562047h", "CRON_TZ=x"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := calendar.Parse(text)
		if err != nil {
			return
		}
		now := utc("2027-03-28 00:59")
		next := s.Next(now, now)
		testutil.Equal(t, next.After(now), true)
		testutil.Equal(t, testutil.Must(calendar.Parse(s.String())).Next(now, now), next)
	})
}
