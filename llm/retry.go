package llm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	maxRetries   = 3
	firstBackoff = 250 * time.Millisecond
	// Rate limits are mostly counted by the minute, so they get more patience.
	maxLimitRetries   = 10
	firstLimitBackoff = time.Second
	maxBackoff        = time.Minute
	// noticeableWait is the shortest wait that the user is told of.
	noticeableWait = 5 * time.Second
)

// retrier paces the retries of one request.
type retrier struct {
	client         *Client
	faults, limits int
	waited         time.Duration
}

// wait returns nil when the request should be made again, and otherwise the error to give up with.
func (r *retrier) wait(ctx context.Context, failure error) error {
	delay, again := r.nextDelay(failure)
	if !again {
		return failure
	}
	r.waited += delay
	shown := delay.Round(time.Second)
	if limit := r.client.config.Timeout; delay >= firstLimitBackoff && r.waited > limit {
		return fmt.Errorf("%w; another try in %s would make the wait longer than %s (%s)", failure, shown, timeoutOption, limit)
	}
	if deadline, bounded := ctx.Deadline(); bounded && time.Until(deadline) < delay {
		return fmt.Errorf("%w; there is no time left for another try in %s", failure, shown)
	}
	r.client.config.Logger.InfoContext(ctx, "retrying a model request", "error", failure, "delay", delay)
	if delay >= noticeableWait {
		r.client.config.Warn(fmt.Sprintf("trying again in %s: %v", shown, failure))
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// nextDelay counts a failure, and returns how long to wait if it is worth another try.
// A timeout is not, because the server may still be working on the request.
func (r *retrier) nextDelay(err error) (time.Duration, bool) {
	server, answered := errors.AsType[*ServerError](err)
	_, network := errors.AsType[*net.OpError](err)
	switch {
	case answered && !server.transient(), !answered && !network && !errors.Is(err, errBroken):
		return 0, false
	case answered && server.rateLimited():
		r.limits++
		if asked := server.retryAfter; asked > 0 {
			// A delay that keeps proving too short is doubled.
			return max(asked, min(min(asked, maxBackoff)<<max(r.limits-maxRetries, 0), maxBackoff)), r.limits <= maxLimitRetries
		}
		return backoff(firstLimitBackoff, r.limits), r.limits <= maxLimitRetries
	}
	r.faults++
	if answered && server.retryAfter > 0 {
		return server.retryAfter, r.faults <= maxRetries
	}
	return backoff(firstBackoff, r.faults), r.faults <= maxRetries
}

func backoff(first time.Duration, try int) time.Duration {
	delay := min(first<<(try-1), maxBackoff)
	return delay - rand.N(delay/4)
}

// retryAfter returns the delay that a response asks for: in a header, in Google's RetryInfo, or in words. details is in lower case.
func retryAfter(header http.Header, details string) time.Duration {
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil {
		return time.Duration(ms * float64(time.Millisecond))
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil {
		return time.Duration(seconds * float64(time.Second))
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	var longest time.Duration
	for _, match := range regexp.MustCompile(`(?:retrydelay\W+|(?:try again|retry) in )((?:[\d.]+(?:ms|[hms]))+)`).FindAllStringSubmatch(details, -1) {
		delay, _ := time.ParseDuration(match[1])
		longest = max(longest, delay)
	}
	return longest
}
