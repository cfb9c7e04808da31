package value

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A time is written as in RFC 9557: 2026-01-02T03:04:05+01:00[Europe/Berlin]. Where RFC 3339 cannot hold it, as for
// a year beyond 9999, its first part is "@SECONDS NANOSECONDS OFFSET".

func (e *encoder) time(t time.Time) {
	text := t.Format(time.RFC3339Nano)
	_, offset := t.Zone()
	if back, err := time.Parse(time.RFC3339Nano, text); err != nil || !back.Equal(t) || offset%60 != 0 {
		text = "@" + strconv.FormatInt(t.Unix(), 10) + " " + strconv.Itoa(t.Nanosecond()) + " " + strconv.Itoa(offset)
	}
	switch zone := t.Location(); zone {
	case time.UTC:
	case time.Local:
		text += "[Local]"
	default:
		text += "[" + zone.String() + "]"
	}
	e.out = appendString(e.out, text)
}

func parseTime(text string) (time.Time, error) {
	text, name, zoned := strings.Cut(strings.TrimSuffix(text, "]"), "[")
	t, err := parseInstant(text)
	_, offset := t.Zone()
	if !zoned && offset == 0 {
		return t.UTC(), err
	}
	// This machine may lack the zone, or have other rules for it.
	if zone, unknown := time.LoadLocation(name); unknown == nil && name != "" {
		if _, there := t.In(zone).Zone(); there == offset {
			return t.In(zone), err
		}
	}
	return t.In(time.FixedZone(name, offset)), err
}

func parseInstant(text string) (time.Time, error) {
	if !strings.HasPrefix(text, "@") {
		return time.Parse(time.RFC3339Nano, text)
	}
	var seconds, nanoseconds int64
	var offset int
	_, err := fmt.Sscanf(text, "@%d %d %d", &seconds, &nanoseconds, &offset)
	return time.Unix(seconds, nanoseconds).In(time.FixedZone("", offset)), err
}
