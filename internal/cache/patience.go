package cache

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A request may take a fixed time, and more for each byte that moves. What it takes beyond that comes out of one allowance
// for the whole run. So a server that hangs, trickles or is late with every answer costs a bounded time, and a large file is no fault.
const (
	requestTime = time.Second
	byteTime    = time.Second / (256 << 10)
	allowance   = 4 * time.Second
)

var errSlow = errors.New("it is too slow")

// patience is how much of the allowance has been spent.
type patience struct{ spent atomic.Int64 }

func (p *patience) left() time.Duration { return allowance - time.Duration(p.spent.Load()) }

// transfer times one request.
type transfer struct {
	patience *patience
	timer    *time.Timer

	mu sync.Mutex
	// due is when it starts to spend the allowance.
	due   time.Time
	ended bool
	// readError tells a failure of what is watched from one of its reader.
	readError error
}

// begin calls expire if the request runs out of time before its end.
func (p *patience) begin(expire func()) *transfer {
	return &transfer{patience: p, due: time.Now().Add(requestTime), timer: time.AfterFunc(requestTime+p.left(), expire)}
}

func (t *transfer) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	t.timer.Stop()
	t.patience.spent.Add(int64(max(time.Since(t.due), 0)))
}

// watch returns a reader whose progress earns time.
func (t *transfer) watch(r io.Reader) io.Reader { return watched{r, t} }

type watched struct {
	from     io.Reader
	transfer *transfer
}

func (w watched) Read(data []byte) (int, error) {
	n, err := w.from.Read(data)
	t := w.transfer
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil && !errors.Is(err, io.EOF) {
		t.readError = err
	}
	if !t.ended {
		// A fast start earns no long silence later.
		ahead := min(time.Until(t.due)+time.Duration(n)*byteTime, requestTime)
		t.due = time.Now().Add(ahead)
		t.timer.Reset(ahead + t.patience.left())
	}
	return n, err
}
