package plan

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Number is a JSON number that neither int64 nor float64 holds exactly, as it was written.
type Number string

// MarshalJSON writes the number without quotes.
func (n Number) MarshalJSON() ([]byte, error) {
	if !isNumber(string(n)) {
		return nil, fmt.Errorf("%q is not a JSON number", string(n))
	}
	return []byte(n), nil
}

// UnmarshalJSON keeps any number as it was written.
func (n *Number) UnmarshalJSON(data []byte) error {
	if !isNumber(string(data)) {
		return fmt.Errorf("%.40s is not a number", data)
	}
	*n = Number(data)
	return nil
}

func isNumber(text string) bool {
	return text != "" && strings.IndexByte("-0123456789", text[0]) >= 0 && jsontext.Value(text).IsValid()
}

// parseNumber returns an int64, or a float64 that prints as the same number, or else a Number.
func parseNumber(text string) any {
	if !strings.ContainsAny(text, ".eE") {
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole
		}
		return Number(text)
	}
	float, err := strconv.ParseFloat(text, 64)
	if err != nil || significantDigits(text) != significantDigits(strconv.FormatFloat(float, 'e', -1, 64)) {
		return Number(text)
	}
	return float
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}
