package mcpclient

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// toolSchemas are a tool's schemas as its server wrote them.
type toolSchemas struct {
	Name   string         `json:"name"`
	Input  jsontext.Value `json:"inputSchema"`
	Output jsontext.Value `json:"outputSchema"`
}

// schemaRecorder is a transport that keeps the schemas of the tools listed through it.
// The SDK reads their numbers as float64, which would change a large default or choice.
type schemaRecorder struct {
	mcp.Connection
	transport mcp.Transport

	mu      sync.Mutex
	schemas map[string]toolSchemas // nil after take
}

func recordSchemas(transport mcp.Transport) *schemaRecorder {
	return &schemaRecorder{transport: transport, schemas: map[string]toolSchemas{}}
}

func (r *schemaRecorder) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	r.Connection, err = r.transport.Connect(ctx)
	return r, err
}

func (r *schemaRecorder) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := r.Connection.Read(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if response, ok := message.(*jsonrpc.Response); ok && r.schemas != nil {
		var list struct {
			Tools []toolSchemas `json:"tools"`
		}
		// The SDK reports a reply that is malformed.
		_ = json.Unmarshal(response.Result, &list, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		for _, t := range list.Tools {
			r.schemas[t.Name] = t
		}
	}
	return message, err
}

// take ends the recording, and returns the schemas by tool.
func (r *schemaRecorder) take() map[string]toolSchemas {
	r.mu.Lock()
	defer r.mu.Unlock()
	schemas := r.schemas
	r.schemas = nil
	return schemas
}
