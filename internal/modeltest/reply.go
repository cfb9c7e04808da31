package modeltest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
)

// Every reply reports this usage.
const (
	PromptTokens     = 100
	CompletionTokens = 20
)

const runesPerChunk = 16

// Reply is what the server answers: text, tool calls, or whatever Raw writes.
type Reply struct {
	Text  string
	Calls []Call
	// Finish is the finish_reason, if not the natural one.
	Finish string
	// Pause, if set, is called in a stream after Text has been sent, and returns the rest of the text.
	Pause func() string
	// Raw writes the whole response itself.
	Raw http.HandlerFunc
}

// Call is a tool call. Args is JSON text.
type Call struct{ Name, Args string }

// Text is a reply with this content.
func Text(content string) Reply { return Reply{Text: content} }

// Calls is a reply that calls tools.
func Calls(calls ...Call) Reply { return Reply{Calls: calls} }

// Fail is an HTTP error in OpenAI's form. It asks for a retry, where one is due, to come at once.
func Fail(status int, message string) Reply {
	return Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(status)
		_ = json.MarshalWrite(w, object{"error": object{"message": message}})
	}}
}

type object = map[string]any

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// write ignores errors: they mean that the client has gone.
func (r Reply) write(w http.ResponseWriter, request *http.Request, stream bool) {
	if r.Raw != nil {
		r.Raw(w, request)
		return
	}
	usage := object{"prompt_tokens": PromptTokens, "completion_tokens": CompletionTokens, "total_tokens": PromptTokens + CompletionTokens}
	if stream {
		r.stream(w, usage)
		return
	}
	message, finish := object{"role": "assistant", "content": r.Text}, "stop"
	var calls []object
	for i, call := range r.Calls {
		calls = append(calls, object{"id": fmt.Sprint("call_", i), "type": "function", "function": function{call.Name, call.Args}})
		message["tool_calls"], finish = calls, "tool_calls"
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, object{"choices": []object{{"message": message, "finish_reason": cmp.Or(r.Finish, finish)}}, "usage": usage})
}

func (r Reply) stream(w http.ResponseWriter, usage object) {
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(chunk object) {
		data, _ := json.Marshal(chunk)
		fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
	}
	sendText := func(text string) {
		for piece := range slices.Chunk([]rune(text), runesPerChunk) {
			send(object{"choices": []object{{"delta": object{"content": string(piece)}}}})
		}
	}
	sendText(r.Text)
	if r.Pause != nil {
		sendText(r.Pause())
	}
	send(object{"choices": []object{{"delta": object{}, "finish_reason": cmp.Or(r.Finish, "stop")}}})
	send(object{"choices": []object{}, "usage": usage})
	fmt.Fprint(w, "data: [DONE]\n\n")
}
