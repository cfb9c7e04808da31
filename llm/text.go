package llm

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	whitespace = " \t\r\n"
)

// thinkFilter drops the <think> block with which a reply may open, however the reply is cut into pieces.
type thinkFilter struct {
	held            string
	inside, through bool
}

func (f *thinkFilter) pass(delta string) string {
	if f.through {
		return delta
	}
	f.held += delta
	for {
		if f.inside {
			_, after, closed := strings.Cut(f.held, thinkClose)
			if !closed {
				f.held = f.held[max(0, len(f.held)-len(thinkClose)):]
				return ""
			}
			f.held = after
		}
		f.held, f.inside = strings.CutPrefix(strings.TrimLeft(f.held, whitespace), thinkOpen)
		if !f.inside {
			break
		}
	}
	if strings.HasPrefix(thinkOpen, f.held) {
		return ""
	}
	f.through = true
	return f.rest()
}

// rest returns what was held back in case it opened a block.
func (f *thinkFilter) rest() string {
	if f.inside {
		return ""
	}
	held := f.held
	f.held = ""
	return held
}

// FindJSON returns the JSON object in a reply, which may stand among prose or in a code fence.
// A broken object is an error, even if a part of it would do.
func FindJSON(reply string) (jsontext.Value, error) {
	if !strings.HasPrefix(reply, "{") {
		// Some chat templates open the think block themselves, so that only its end is in the reply.
		if _, after, closed := strings.Cut(reply, thinkClose+"\n"); closed {
			reply = after
		}
	}
	for {
		start := strings.IndexByte(reply, '{')
		if start < 0 {
			return nil, errors.New("the reply holds no JSON object")
		}
		if strings.HasPrefix(strings.TrimLeft(reply[start+1:], whitespace), `"`) {
			value, err := jsontext.NewDecoder(bytes.NewBufferString(reply[start:])).ReadValue()
			if err != nil {
				return nil, fmt.Errorf("the reply is not valid JSON: %w", err)
			}
			return value, nil
		}
		reply = reply[start+1:]
	}
}
