// Package cluster runs plans across machines, on Temporal. A workflow drives the same scheduler
// core as a local run, and workers do its jobs with the same runner.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"

	"example.com/dagrun"
	"example.com/dagrun/internal/journal"
)

const (
	// NameVariable is where FromEnv reads Config.Name.
	NameVariable = "DAGRUN_CLUSTER"
	// KeyVariable is where FromEnv reads Config.Key.
	KeyVariable = "DAGRUN_CLUSTER_KEY"
	// DefaultQueue is the queue of the tasks that name none.
	DefaultQueue = "default"

	defaultName = "dagrun"
	dialTime    = 10 * time.Second
)

var (
	// ErrNoRun says that the server has no such run.
	ErrNoRun = errors.New("no run")
	// ErrEnded says that a run cannot be cancelled, because it has ended.
	ErrEnded = errors.New("the run has already ended")
)

// Config says which cluster to join.
type Config struct {
	// Temporal is the connection. Dial sets its data converter and its storage for large payloads.
	Temporal client.Options
	// Name keeps apart the clusters in one namespace, such as those of two projects. Default: dagrun.
	Name string
	// Key encrypts all that a run stores in Temporal. Every worker and client needs the same one, or none.
	Key string
}

// FromEnv reads Temporal's own variables and configuration file, NameVariable and KeyVariable.
func FromEnv() (Config, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return Config{}, usage("the Temporal settings are not usable: %w", err)
	}
	return Config{Temporal: options, Name: os.Getenv(NameVariable), Key: os.Getenv(KeyVariable)}, nil
}

// Cluster is a connection, for submitting runs and for working on them. It is safe for concurrent use.
type Cluster struct {
	client          client.Client
	name, namespace string
	key             string
	data            converter.DataConverter
}

// Dial connects to the server.
func Dial(ctx context.Context, cfg Config) (*Cluster, error) {
	options := cfg.Temporal
	c := &Cluster{name: cmp.Or(cfg.Name, defaultName), namespace: cmp.Or(options.Namespace, client.DefaultNamespace), key: cfg.Key}
	if strings.ContainsAny(c.name, "./") {
		return nil, usage(`the cluster's name is %q; it cannot hold "." or "/"`, c.name)
	}
	var err error
	if c.data, err = newConverter(cfg.Key); err != nil {
		return nil, err
	}
	options.DataConverter = c.data
	options.ExternalStorage = converter.ExternalStorage{Drivers: []converter.StorageDriver{pages{c}}, PayloadSizeThreshold: inlineBytes}
	if options.Logger == nil {
		options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	if c.client, err = client.DialContext(ctx, options); err != nil {
		return nil, fmt.Errorf(`cannot reach Temporal at %s (%w); set TEMPORAL_ADDRESS, or start a server with "temporal server start-dev"`,
			cmp.Or(options.HostPort, client.DefaultHostPort), err)
	}
	return c, nil
}

// Close ends the connection. Runs go on.
func (c *Cluster) Close() { c.client.Close() }

// Cancel stops a run's tasks, and lets its "always" tasks and cleanups run. It does not wait for them.
func (c *Cluster) Cancel(ctx context.Context, runID string) error {
	state, err := c.describe(ctx, c.workflowID(runID))
	if err != nil {
		return c.explain(runID, err)
	}
	if hasClosed(state) {
		return ErrEnded
	}
	return c.client.CancelWorkflow(ctx, c.workflowID(runID), "")
}

func (c *Cluster) describe(ctx context.Context, workflowID string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	state, err := c.client.DescribeWorkflow(ctx, workflowID, "")
	if err != nil {
		return nil, err
	}
	return state.RawResponse, nil
}

// hasClosed counts a history that continued as new as open: the server may describe it just as the next one begins.
func hasClosed(state *workflowservice.DescribeWorkflowExecutionResponse) bool {
	status := state.GetWorkflowExecutionInfo().GetStatus()
	return status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING && status != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
}

// workflowID uses the short form of the id, so that the form which people are shown finds a run too.
func (c *Cluster) workflowID(runID string) string { return c.name + "/" + journal.Short(runID) }

// taskQueue is Temporal's name for a queue of jobs. Workflows are on the queue that has the cluster's name.
func taskQueue(cluster, queue string) string { return cluster + "." + queue }

// privateQueue is Temporal's name for the queue of one worker.
func privateQueue(cluster, place string) string { return cluster + "/" + place }

func (c *Cluster) explain(runID string, err error) error {
	if isNotFound(err) {
		return usage("%w %q in the cluster %s of the namespace %s", ErrNoRun, runID, c.name, c.namespace)
	}
	return err
}

func isNotFound(err error) bool {
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	return missing
}

func usage(format string, args ...any) error {
	return &dagrun.UsageError{Err: fmt.Errorf(format, args...)}
}
