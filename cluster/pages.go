package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	// inlineBytes is the most that one payload adds to a run's history. A larger one is put in pages.
	inlineBytes = 64 << 10
	pageBytes   = 500 << 10
	// pageDelay is how long a page's workflow waits before its first check. Most runs have ended by then.
	pageDelay = 10 * time.Minute

	pageWorkflow = "dagrun.page"
	pageInfix    = "/page/"
)

// pages stores large payloads in Temporal itself, so that a cluster needs no other service.
// A page is one chunk of a payload. It is the input of a workflow that stays open, and so retained, as long as its run.
type pages struct{ *Cluster }

func (pages) Name() string { return pageWorkflow }

func (pages) Type() string { return pageWorkflow }

func (p pages) Store(ctx converter.StorageDriverStoreContext, payloads []*commonpb.Payload) ([]converter.StorageDriverClaim, error) {
	owner, ok := ctx.Target.(converter.StorageDriverWorkflowInfo)
	if !ok {
		return nil, errors.New("a large payload belongs to no run")
	}
	claims := make([]converter.StorageDriverClaim, len(payloads))
	for i, payload := range payloads {
		data, err := proto.Marshal(payload)
		if err != nil {
			return nil, err
		}
		book, count := owner.WorkflowID+pageInfix+uuid.NewString(), 0
		for page := range slices.Chunk(data, pageBytes) {
			write := func() error { return p.write(ctx.Context, pageID(book, count), page) }
			if err := ctx.GetLimiter().Permit(ctx.Context, payload, write); err != nil {
				return nil, fmt.Errorf("cannot store a page: %w", err)
			}
			count++
		}
		claims[i].ClaimData = map[string]string{"book": book, "pages": strconv.Itoa(count)}
	}
	return claims, nil
}

func pageID(book string, number int) string { return book + "." + strconv.Itoa(number) }

// write calls the service directly: the SDK would see a large payload, and try to store it in pages again.
func (p pages) write(ctx context.Context, id string, page []byte) error {
	_, err := p.client.WorkflowService().StartWorkflowExecution(ctx, &workflowservice.StartWorkflowExecutionRequest{
		Namespace: p.namespace, WorkflowId: id, RequestId: uuid.NewString(), WorkflowStartDelay: durationpb.New(pageDelay),
		WorkflowType: &commonpb.WorkflowType{Name: pageWorkflow},
		TaskQueue:    &taskqueuepb.TaskQueue{Name: p.name, Kind: enums.TASK_QUEUE_KIND_NORMAL},
		Input:        &commonpb.Payloads{Payloads: []*commonpb.Payload{newPayload(encodingPage, page)}},
	})
	return err
}

func (p pages) Retrieve(ctx converter.StorageDriverRetrieveContext, claims []converter.StorageDriverClaim) ([]*commonpb.Payload, error) {
	payloads := make([]*commonpb.Payload, len(claims))
	for i, claim := range claims {
		count, err := strconv.Atoi(claim.ClaimData["pages"])
		var data []byte
		for number := 0; number < count && err == nil; number++ {
			err = ctx.GetLimiter().Permit(ctx.Context, claim, func() error {
				page, err := p.read(ctx.Context, pageID(claim.ClaimData["book"], number))
				data = append(data, page...)
				return err
			})
		}
		payloads[i] = new(commonpb.Payload)
		if err == nil {
			err = proto.Unmarshal(data, payloads[i])
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read a page: %w", err)
		}
	}
	return payloads, nil
}

func (p pages) read(ctx context.Context, id string) ([]byte, error) {
	reply, err := p.client.WorkflowService().GetWorkflowExecutionHistory(ctx, &workflowservice.GetWorkflowExecutionHistoryRequest{
		Namespace: p.namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: id}, MaximumPageSize: 1,
	})
	if err != nil {
		return nil, err
	}
	for _, event := range reply.GetHistory().GetEvents() {
		if input := event.GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads(); len(input) == 1 {
			return input[0].GetData(), nil
		}
	}
	return nil, fmt.Errorf("the workflow %s holds no page", id)
}

// keep is a page's workflow. It ends once its run has, and checks that with a backoff, to keep its own history short.
func (p pages) keep(ctx workflow.Context) error {
	for wait := pageDelay; ; wait = min(2*wait, 24*time.Hour) {
		var ended bool
		owner := ownerOfPage(workflow.GetInfo(ctx).WorkflowExecution.ID)
		if err := localActivity(ctx, p.hasEnded, owner).Get(ctx, &ended); err != nil || ended {
			return err
		}
		if err := workflow.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func ownerOfPage(id string) string {
	owner, _, _ := strings.Cut(id, pageInfix)
	return owner
}

func (c *Cluster) hasEnded(ctx context.Context, workflowID string) (bool, error) {
	state, err := c.describe(ctx, workflowID)
	if isNotFound(err) {
		return true, nil
	}
	return err == nil && hasClosed(state), err
}
