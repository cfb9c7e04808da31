package plan

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Duration is read from text such as "90s", or from a number of seconds. It is written as seconds.
type Duration time.Duration

// ParseDuration reads "1m30s" or "90".
func ParseDuration(text string) (Duration, error) {
	d, err := time.ParseDuration(text)
	if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && math.Abs(seconds) < 1e9 {
		d, err = time.Duration(math.Round(seconds*1e9)), nil
	}
	if err != nil || d < 0 {
		return 0, fmt.Errorf(`%q is not a duration; write one like "90s", "5m" or "1h30m", or a number of seconds`, text)
	}
	return Duration(d), nil
}

// String rounds to what a person would read: "1.2s", "35ms".
func (d Duration) String() string {
	exact := time.Duration(d)
	switch {
	case exact >= time.Minute:
		return exact.Round(time.Second).String()
	case exact >= time.Second:
		return exact.Round(10 * time.Millisecond).String()
	case exact >= time.Millisecond:
		return exact.Round(time.Millisecond).String()
	}
	return exact.Round(time.Microsecond).String()
}

// MarshalJSONTo writes seconds.
func (d Duration) MarshalJSONTo(enc *jsontext.Encoder) error {
	return enc.WriteToken(jsontext.Float(time.Duration(d).Seconds()))
}

// UnmarshalJSONFrom reads either form.
func (d *Duration) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err == nil {
		*d, err = ParseDuration(token.String())
	}
	return err
}
