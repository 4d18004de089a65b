package gateway

import (
	"cmp"
	"context"
	"errors"

	"connectrpc.com/connect"

	"hutch/internal/clock"
	"hutch/internal/gen/envdprocess"
	"hutch/internal/gen/hutchv1"
)

func (g *Gateway) mountProcesses() {
	g.mountService(hutchv1.NewProcessServiceHandler(nativeProcesses{}, g.rpcOptions))
	g.mountService(envdprocess.NewProcessHandler(envdProcesses{}, g.rpcOptions))
}

// nativeProcesses is the agent's own service, made to outlast a broken link.
type nativeProcesses struct{}

func (nativeProcesses) Start(ctx context.Context, req *hutchv1.StartRequest, stream *connect.ServerStream[hutchv1.ProcessEvent]) error {
	return startProcess(ctx, req, stream.Send)
}

func startProcess(ctx context.Context, req *hutchv1.StartRequest, send sendEvent) error {
	if config := req.GetConfig(); config != nil {
		config.User = cmp.Or(config.GetUser(), userOf(ctx))
	}
	return followProcess(ctx, &req.Key, func(ctx context.Context, agent hutchv1.ProcessServiceClient) (*agentEvents, error) {
		return agent.Start(ctx, req)
	}, send)
}

func (nativeProcesses) Attach(ctx context.Context, req *hutchv1.AttachRequest, stream *connect.ServerStream[hutchv1.ProcessEvent]) error {
	return attachProcess(ctx, req, stream.Send)
}

func attachProcess(ctx context.Context, req *hutchv1.AttachRequest, send sendEvent) error {
	return followProcess(ctx, &req.Key, func(ctx context.Context, agent hutchv1.ProcessServiceClient) (*agentEvents, error) {
		return agent.Attach(ctx, req)
	}, send)
}

func (nativeProcesses) GetProcess(ctx context.Context, req *hutchv1.GetProcessRequest) (*hutchv1.ProcessInfo, error) {
	return callAgent(ctx, hutchv1.ProcessServiceClient.GetProcess, req)
}

func (nativeProcesses) ListProcesses(ctx context.Context, req *hutchv1.ListProcessesRequest) (*hutchv1.ListProcessesResponse, error) {
	return callAgent(ctx, hutchv1.ProcessServiceClient.ListProcesses, req)
}

// WriteInput returns once all the data is written, unlike the agent's.
func (nativeProcesses) WriteInput(ctx context.Context, req *hutchv1.WriteInputRequest) (*hutchv1.WriteInputResponse, error) {
	req.Key = keyOr(req.GetKey())
	for {
		res, err := callAgent(ctx, hutchv1.ProcessServiceClient.WriteInput, req)
		if err != nil {
			return nil, err
		}
		if res.GetOffset() < req.GetOffset() {
			return nil, connect.NewError(connect.CodeInternal, errors.New("the sandbox lost its place in the input"))
		}
		written := res.GetOffset() - req.GetOffset()
		if written >= uint64(len(req.GetData())) {
			return res, nil
		}
		req.Data, req.Offset = req.GetData()[written:], res.GetOffset()
		if err := clock.Sleep(ctx, firstRetry); err != nil {
			return nil, err
		}
	}
}

func (nativeProcesses) CloseInput(ctx context.Context, req *hutchv1.CloseInputRequest) (*hutchv1.CloseInputResponse, error) {
	req.Key = keyOr(req.GetKey())
	return callAgent(ctx, hutchv1.ProcessServiceClient.CloseInput, req)
}

func (nativeProcesses) Signal(ctx context.Context, req *hutchv1.SignalRequest) (*hutchv1.SignalResponse, error) {
	req.Key = keyOr(req.GetKey())
	return callAgent(ctx, hutchv1.ProcessServiceClient.Signal, req)
}

func (nativeProcesses) Resize(ctx context.Context, req *hutchv1.ResizeRequest) (*hutchv1.ResizeResponse, error) {
	return callAgent(ctx, hutchv1.ProcessServiceClient.Resize, req)
}
