// Package mcpclient runs MCP servers over stdio. It stands apart from toolbox so that a program with none does not link the SDK.
package mcpclient

import (
	"context"
	"encoding/json" // the SDK's values hold its Number and RawMessage
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
)

const (
	// serverCallLimit keeps a server that never answers from hanging a run.
	serverCallLimit = 10 * time.Minute
	// serverExitWait is how long a server gets to end by itself once its input is closed.
	serverExitWait  = time.Second
	maxServerTools  = 10_000
	maxMessageBytes = 2 * plan.MaxOutputBytes
	stderrTailBytes = 2 << 10

	lastVersionWithInitialize = "2025-11-25"
)

// server is one MCP server process.
type server struct {
	session  *mcp.ClientSession
	tools    []*mcp.Tool
	schemas  map[string]toolSchemas
	requests *os.File
	replies  *io.PipeReader
	stop     context.CancelFunc
	exited   chan struct{}
	exitErr  error // set before exited is closed
	stderr   tail
}

// Start is a toolbox.StartServer. Only the start is bound to ctx.
func Start(ctx context.Context, processes *proc.Processes, c proc.Command) (toolbox.Server, error) {
	s := &server{}
	if err := s.open(ctx, processes, c); err != nil {
		err = s.explain(ctx, err)
		s.Close()
		return nil, err
	}
	return s, nil
}

// Tools ignores the server's read-only hints, since a wrong one would start a side effect before approval.
func (s *server) Tools() (tools []toolbox.ServerTool) {
	for _, t := range s.tools {
		spec := plan.Tool{Description: t.Description, Timeout: plan.Duration(serverCallLimit)}
		if t.InputSchema != nil {
			spec.Parameters = s.schemas[t.Name].Input
		}
		if t.OutputSchema != nil {
			spec.Returns = s.schemas[t.Name].Output
		}
		tools = append(tools, toolbox.ServerTool{
			Name: t.Name, Spec: spec, Call: func(ctx context.Context, call toolbox.Call) (string, error) { return s.call(ctx, t, call) },
		})
	}
	return tools
}

// open tries initialize before the newer server/discover. A server that knows only the newer refuses at once,
// whereas older ones may ignore a request that they do not know, or stop answering altogether.
func (s *server) open(ctx context.Context, processes *proc.Processes, c proc.Command) (err error) {
	for _, version := range []string{lastVersionWithInitialize, ""} {
		s.Close()
		if err = s.start(processes, c); err != nil {
			return err
		}
		err = s.connect(ctx, version)
		if _, refused := errors.AsType[*jsonrpc.Error](err); !refused || s.session != nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

func (s *server) start(processes *proc.Processes, c proc.Command) (err error) {
	if c.Requests, s.requests, err = os.Pipe(); err != nil {
		return err
	}
	replies, stdout := io.Pipe()
	c.Stdout, c.Stderr = stdout, &s.stderr
	ctx, stop := context.WithCancel(context.Background())
	s.replies, s.stop, s.exited = replies, stop, make(chan struct{})
	go func() {
		s.exitErr = processes.Run(ctx, c)
		close(s.exited)
		c.Requests.Close()
		stdout.Close()
	}()
	return nil
}

// connect uses the newest version of the protocol if none is given.
func (s *server) connect(ctx context.Context, version string) (err error) {
	defer context.AfterFunc(ctx, s.hangUp)()
	client := mcp.NewClient(&mcp.Implementation{Name: "dagrun", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	transport := recordSchemas(&mcp.IOTransport{Reader: s.replies, Writer: s.requests, MaxLineLength: maxMessageBytes})
	if s.session, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		return err
	}
	for t, err := range s.session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		s.tools = append(s.tools, t)
		if len(s.tools) > maxServerTools {
			return fmt.Errorf("it lists more than %d tools", maxServerTools)
		}
	}
	s.schemas = transport.take()
	return nil
}

func (s *server) call(ctx context.Context, t *mcp.Tool, call toolbox.Call) (string, error) {
	// The SDK cannot cancel a write to a server that has stopped reading, so close the pipes.
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-returned:
		case <-time.After(serverExitWait):
			s.hangUp()
		}
	})()
	result, err := s.session.CallTool(ctx, &mcp.CallToolParams{Name: t.Name, Arguments: call.Args})
	if err != nil {
		return "", fmt.Errorf("tool %s: %w", call.Name, s.explain(ctx, err))
	}
	text, err := resultText(result, t.OutputSchema != nil)
	if result.IsError {
		return "", fmt.Errorf("tool %s failed: %s", call.Name, text)
	}
	return text, err
}

// resultText prefers the structured result of a tool that promised one, so that its fields can be referred to.
func resultText(result *mcp.CallToolResult, promised bool) (string, error) {
	if result.StructuredContent != nil && (promised && !result.IsError || len(result.Content) == 0) {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(result.StructuredContent)
		return strings.TrimSuffix(text.String(), "\n"), err
	}
	var parts []string
	for _, content := range result.Content {
		part := "[content that is not text was left out]"
		switch content := content.(type) {
		case *mcp.TextContent:
			part = content.Text
		case *mcp.ResourceLink:
			part = content.URI
		case *mcp.EmbeddedResource:
			if content.Resource != nil && content.Resource.Blob == nil {
				part = content.Resource.Text
			}
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "\n"), nil
}

// explain replaces the SDK's connection error with the server's exit status and last output.
func (s *server) explain(ctx context.Context, err error) error {
	select {
	case <-s.exited:
		switch {
		case s.exitErr == nil:
			err = errors.New("the server has ended")
		case !errors.Is(s.exitErr, io.ErrClosedPipe): // we closed the pipe ourselves, and err says why
			err = fmt.Errorf("the server has ended: %w", s.exitErr)
		}
	default:
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if said := s.stderr.String(); said != "" {
		return fmt.Errorf("%w; its last output: %s", err, said)
	}
	return err
}

func (s *server) hangUp() {
	s.requests.Close()
	s.replies.Close()
}

// Close stops the server, and waits until it is gone.
func (s *server) Close() {
	if s.exited == nil {
		return
	}
	s.requests.Close()
	select {
	case <-s.exited:
	case <-time.After(serverExitWait):
	}
	s.stop()
	s.hangUp()
	<-s.exited
	if s.session != nil {
		s.session.Close()
	}
}

// tail keeps the last whole lines written to it. A cut line could hold half a secret, which masking would miss.
type tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	if len(t.text) > stderrTailBytes {
		t.text, t.cut = slices.Delete(t.text, 0, len(t.text)-stderrTailBytes), true
	}
	return len(data), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := string(t.text)
	if t.cut {
		_, text, _ = strings.Cut(text, "\n")
	}
	return strings.TrimSpace(text)
}
