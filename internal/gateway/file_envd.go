package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"hutch/internal/gen/envdfiles"
	"hutch/internal/gen/hutchv1"
)

// E2B's listings and polls are one message each, so they are gathered here.
const (
	maxGatheredEntries = 200_000
	maxGatheredBytes   = 32 << 20
	maxGatheredPolls   = 256
)

// envdFiles translates E2B's file service into the native one.
type envdFiles struct {
	native nativeFiles
}

func (e envdFiles) Stat(ctx context.Context, req *envdfiles.StatRequest) (*envdfiles.StatResponse, error) {
	res, err := e.native.Stat(ctx, &hutchv1.StatRequest{Path: req.GetPath()})
	return &envdfiles.StatResponse{Entry: entryInfo(res.GetEntry())}, err
}

func (e envdFiles) MakeDir(ctx context.Context, req *envdfiles.MakeDirRequest) (*envdfiles.MakeDirResponse, error) {
	res, err := e.native.MakeDirectory(ctx, &hutchv1.MakeDirectoryRequest{Path: req.GetPath()})
	return &envdfiles.MakeDirResponse{Entry: entryInfo(res.GetEntry())}, err
}

func (e envdFiles) Move(ctx context.Context, req *envdfiles.MoveRequest) (*envdfiles.MoveResponse, error) {
	res, err := e.native.Move(ctx, &hutchv1.MoveRequest{Source: req.GetSource(), Destination: req.GetDestination()})
	return &envdfiles.MoveResponse{Entry: entryInfo(res.GetEntry())}, err
}

func (e envdFiles) Remove(ctx context.Context, req *envdfiles.RemoveRequest) (*envdfiles.RemoveResponse, error) {
	_, err := e.native.Remove(ctx, &hutchv1.RemoveRequest{Path: req.GetPath()})
	return &envdfiles.RemoveResponse{}, err
}

func (envdFiles) ListDir(ctx context.Context, req *envdfiles.ListDirRequest) (*envdfiles.ListDirResponse, error) {
	list, size, kept := &envdfiles.ListDirResponse{}, 0, gather(ctx)
	defer kept.end()
	err := listDirectory(ctx, &hutchv1.ListDirectoryRequest{Path: req.GetPath(), Depth: req.GetDepth()}, func(batch *hutchv1.ListDirectoryResponse) error {
		if size += proto.Size(batch); size > maxGatheredBytes || len(list.Entries)+len(batch.GetEntries()) > maxGatheredEntries {
			return connect.NewError(connect.CodeResourceExhausted, fmt.Errorf(
				"the listing passes the limit of %d entries or %d bytes: ask for less depth, or stream it with hutch.v1.FileService",
				maxGatheredEntries, maxGatheredBytes))
		}
		for _, entry := range batch.GetEntries() {
			list.Entries = append(list.Entries, entryInfo(entry))
		}
		return kept.hold(ctx, size, len(list.Entries))
	})
	return list, err
}

func (envdFiles) WatchDir(ctx context.Context, req *envdfiles.WatchDirRequest, stream *connect.ServerStream[envdfiles.WatchDirResponse]) error {
	native := &hutchv1.WatchRequest{Path: req.GetPath(), Recursive: req.GetRecursive(), IncludeEntry: req.GetIncludeEntry()}
	quiet := &envdfiles.WatchDirResponse{Event: &envdfiles.WatchDirResponse_Start{Start: &envdfiles.WatchDirResponse_StartEvent{}}}
	return watch(ctx, native, func(batch *hutchv1.WatchResponse) error {
		if len(batch.GetEvents()) == 0 {
			err := stream.Send(quiet)
			quiet.Event = &envdfiles.WatchDirResponse_Keepalive{Keepalive: &envdfiles.WatchDirResponse_KeepAlive{}}
			return err
		}
		return callOf(ctx).reply.inOneFlush(func() error {
			for _, event := range batch.GetEvents() {
				if err := stream.Send(&envdfiles.WatchDirResponse{Event: &envdfiles.WatchDirResponse_Filesystem{Filesystem: filesystemEvent(event)}}); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (e envdFiles) CreateWatcher(ctx context.Context, req *envdfiles.CreateWatcherRequest) (*envdfiles.CreateWatcherResponse, error) {
	res, err := e.native.CreateWatcher(ctx, &hutchv1.WatchRequest{Path: req.GetPath(), Recursive: req.GetRecursive(), IncludeEntry: req.GetIncludeEntry()})
	return &envdfiles.CreateWatcherResponse{WatcherId: res.GetWatcherId()}, err
}

func (envdFiles) GetWatcherEvents(ctx context.Context, req *envdfiles.GetWatcherEventsRequest) (*envdfiles.GetWatcherEventsResponse, error) {
	all, size := &envdfiles.GetWatcherEventsResponse{}, 0
	for range maxGatheredPolls {
		batch, err := poll(ctx, req.GetWatcherId())
		if errors.Is(err, errNoRoom) && len(all.Events) > 0 {
			break
		} else if err != nil {
			return nil, err
		}
		for _, event := range batch.GetEvents() {
			all.Events = append(all.Events, filesystemEvent(event))
		}
		if size += proto.Size(batch); !batch.GetMore() || size > maxGatheredBytes || len(all.Events) > maxGatheredEntries {
			break
		}
		// These events have left the agent, so with no room for more they must go out.
		if holdGathered(ctx, size, len(all.Events)) != nil {
			break
		}
	}
	return all, nil
}

func (e envdFiles) RemoveWatcher(ctx context.Context, req *envdfiles.RemoveWatcherRequest) (*envdfiles.RemoveWatcherResponse, error) {
	_, err := e.native.RemoveWatcher(ctx, &hutchv1.RemoveWatcherRequest{WatcherId: req.GetWatcherId()})
	return &envdfiles.RemoveWatcherResponse{}, err
}

func (g *Gateway) serveCompose(w http.ResponseWriter, r *http.Request) error {
	var req struct {
		Sources     []string `json:"source_paths"`
		Destination string   `json:"destination"`
		Username    string   `json:"username"`
	}
	err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, g.limits.MessageBytes)).Decode(&req)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return failure(http.StatusRequestEntityTooLarge, "the request is larger than the limit of %d bytes", g.limits.MessageBytes)
	} else if err != nil {
		return failure(http.StatusBadRequest, "the request is not valid JSON: %.200v", err)
	}
	res, err := filesOf(r.Context()).Compose(r.Context(), &hutchv1.ComposeRequest{
		User: cmp.Or(userOf(r.Context()), req.Username), Sources: req.Sources, Destination: req.Destination,
	})
	if err == nil {
		writeJSON(w, http.StatusOK, describeWritten(res.GetEntry().GetPath(), nil))
	}
	return err
}

func filesystemEvent(event *hutchv1.FileEvent) *envdfiles.FilesystemEvent {
	// The two enums have the same numbers.
	return &envdfiles.FilesystemEvent{Name: event.GetName(), Type: envdfiles.EventType(event.GetType()), Entry: entryInfo(event.GetEntry())}
}

func entryInfo(entry *hutchv1.Entry) *envdfiles.EntryInfo {
	if entry == nil {
		return nil
	}
	info := &envdfiles.EntryInfo{
		Name:         path.Base(entry.GetPath()),
		Type:         envdType(entry.GetType()),
		Path:         entry.GetPath(),
		Size:         entry.GetSize(),
		Mode:         entry.GetMode() & uint32(fs.ModePerm),
		Permissions:  permissions(entry),
		Owner:        entry.GetOwner(),
		Group:        entry.GetGroup(),
		ModifiedTime: entry.GetModified(),
		Metadata:     entry.GetMetadata(),
		IsSymlink:    entry.GetType() == hutchv1.FileType_FILE_TYPE_SYMLINK,
	}
	if target := entry.GetTarget(); target != nil {
		info.Type, info.Mode, info.SymlinkTarget = envdType(target.GetType()), target.GetMode()&uint32(fs.ModePerm), &target.Path
	} else if info.GetIsSymlink() {
		info.SymlinkTarget = &info.Path
	}
	return info
}

// envdType calls a FIFO, a socket or a device a file, because the SDKs leave an
// entry with no type out of a listing.
func envdType(native hutchv1.FileType) envdfiles.FileType {
	switch native {
	case hutchv1.FileType_FILE_TYPE_DIRECTORY:
		return envdfiles.FileType_FILE_TYPE_DIRECTORY
	case hutchv1.FileType_FILE_TYPE_SYMLINK:
		return envdfiles.FileType_FILE_TYPE_SYMLINK
	default:
		return envdfiles.FileType_FILE_TYPE_FILE
	}
}

var modeOfType = map[hutchv1.FileType]fs.FileMode{
	hutchv1.FileType_FILE_TYPE_DIRECTORY:        fs.ModeDir,
	hutchv1.FileType_FILE_TYPE_SYMLINK:          fs.ModeSymlink,
	hutchv1.FileType_FILE_TYPE_FIFO:             fs.ModeNamedPipe,
	hutchv1.FileType_FILE_TYPE_SOCKET:           fs.ModeSocket,
	hutchv1.FileType_FILE_TYPE_CHARACTER_DEVICE: fs.ModeDevice | fs.ModeCharDevice,
	hutchv1.FileType_FILE_TYPE_BLOCK_DEVICE:     fs.ModeDevice,
}

// permissions words a mode as Go does, which is what E2B sends.
func permissions(entry *hutchv1.Entry) string {
	mode := modeOfType[entry.GetType()] | fs.FileMode(entry.GetMode())&fs.ModePerm
	for i, flag := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if entry.GetMode()&(0o1000<<i) != 0 {
			mode |= flag
		}
	}
	return mode.String()
}
