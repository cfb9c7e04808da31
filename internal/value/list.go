package value

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Join returns the stored form of a slice from those of its items. text says that they are strings, stored as they are.
func Join(items []string, text bool) string {
	var e encoder
	e.sequence("[", len(items), "]", func(i int) {
		if text {
			e.text(items[i])
		} else {
			e.write(items[i])
		}
	})
	return string(e.out)
}

// Split is the reverse of Join.
func Split(list string, text bool) ([]string, error) {
	var stored []jsontext.Value
	if json.Unmarshal([]byte(list), &stored) != nil {
		return nil, errors.New("the value is not a list")
	}
	items := make([]string, len(stored))
	for i, item := range stored {
		if !text {
			items[i] = string(item)
		} else if json.Unmarshal(item, &items[i]) != nil { // a definition is recorded as JSON, which would change it
			return nil, fmt.Errorf("item %d is not valid UTF-8; put it in a struct, or use []byte", i)
		}
	}
	return items, nil
}
