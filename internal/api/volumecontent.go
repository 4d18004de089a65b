package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
	wire "hutch/internal/gen/volumecontentapi"
)

const (
	// pieceBytes is how much of a file goes to a node in one call.
	pieceBytes = 1 << 20
	// pieceTimeout is how long a client may take to send or to read that much.
	pieceTimeout = 5 * time.Minute
)

// volumeContent implements volumecontentapi.ServerInterface.
type volumeContent struct{}

type volumeNodeKey struct{}

// findVolumeNode runs before each handler, which gets the result from nodeOf.
func (s *Server) findVolumeNode(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		node, err := s.control.VolumeNode(r.Context(), r.PathValue("volumeID"))
		if err != nil {
			writeContentError(w, r, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), volumeNodeKey{}, node)))
	})
}

func nodeOf(r *http.Request) nodev1.VolumeServiceClient {
	return r.Context().Value(volumeNodeKey{}).(nodev1.VolumeServiceClient)
}

var contentStatuses = map[connect.Code]int{
	connect.CodeInvalidArgument:   http.StatusBadRequest,
	connect.CodeNotFound:          http.StatusNotFound,
	connect.CodeAlreadyExists:     http.StatusConflict,
	connect.CodeAborted:           http.StatusConflict,
	connect.CodeUnavailable:       http.StatusServiceUnavailable,
	connect.CodeResourceExhausted: http.StatusInsufficientStorage,
}

// writeContentError differs from writeError in that its code is a string.
func writeContentError(w http.ResponseWriter, r *http.Request, err error) {
	if e, ok := errors.AsType[*connect.Error](err); ok && contentStatuses[e.Code()] != 0 {
		err = failure(contentStatuses[e.Code()], "%s", e.Message())
	}
	described := describeError(r, err)
	code := strings.ReplaceAll(strings.ToLower(http.StatusText(described.Code)), " ", "_")
	writeJSON(w, described.Code, wire.Error{Code: code, Message: described.Message})
}

var entryTypes = map[nodev1.VolumeEntry_Type]wire.EntryType{
	nodev1.VolumeEntry_TYPE_FILE:      wire.EntryTypeFile,
	nodev1.VolumeEntry_TYPE_DIRECTORY: wire.EntryTypeDirectory,
	nodev1.VolumeEntry_TYPE_SYMLINK:   wire.EntryTypeSymlink,
}

func describeEntry(e *nodev1.VolumeEntry) wire.Entry {
	entry := wire.Entry{
		Name: path.Base(e.GetPath()), Path: e.GetPath(), Type: wire.EntryTypeUnknown,
		Size: e.GetSize(), Mode: e.GetMode(), UID: e.GetUid(), GID: e.GetGid(),
		Atime: e.GetAccessed().AsTime(), Mtime: e.GetModified().AsTime(), Ctime: e.GetChanged().AsTime(),
	}
	if known, ok := entryTypes[e.GetType()]; ok {
		entry.Type = known
	}
	if e.GetTarget() != "" {
		entry.Target = new(e.GetTarget())
	}
	return entry
}

func writeEntry(w http.ResponseWriter, r *http.Request, status int, entry *nodev1.VolumeEntry, err error) {
	if err != nil {
		writeContentError(w, r, err)
		return
	}
	writeJSON(w, status, describeEntry(entry))
}

func volumePath(id, path string) *nodev1.VolumePath {
	return &nodev1.VolumePath{VolumeId: id, Path: path}
}

func newPath(id string, params wire.MakeDirParams) *nodev1.NewPath {
	return &nodev1.NewPath{
		At:        volumePath(id, params.Path),
		Ownership: &nodev1.Ownership{Uid: params.UID, Gid: params.GID, Mode: params.Mode},
		Force:     valueOr(params.Force, false),
	}
}

func (h volumeContent) StatPath(w http.ResponseWriter, r *http.Request, id string, params wire.StatPathParams) {
	entry, err := nodeOf(r).StatPath(r.Context(), volumePath(id, params.Path))
	writeEntry(w, r, http.StatusOK, entry, err)
}

func (h volumeContent) ChangePath(w http.ResponseWriter, r *http.Request, id string, params wire.ChangePathParams) {
	var body wire.Ownership
	data, err := readBody(w, r)
	if err == nil {
		err = decodeJSON("", data, &body)
	}
	var entry *nodev1.VolumeEntry
	if err == nil {
		entry, err = nodeOf(r).ChangePath(r.Context(), &nodev1.ChangePathRequest{
			At: volumePath(id, params.Path), Ownership: &nodev1.Ownership{Uid: body.UID, Gid: body.GID, Mode: body.Mode},
		})
	}
	writeEntry(w, r, http.StatusOK, entry, err)
}

func (h volumeContent) RemovePath(w http.ResponseWriter, r *http.Request, id string, params wire.RemovePathParams) {
	if _, err := nodeOf(r).RemovePath(r.Context(), volumePath(id, params.Path)); err != nil {
		writeContentError(w, r, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (h volumeContent) ListDir(w http.ResponseWriter, r *http.Request, id string, params wire.ListDirParams) {
	list, err := nodeOf(r).ListDir(r.Context(), &nodev1.ListDirRequest{At: volumePath(id, params.Path), Depth: valueOr(params.Depth, 1)})
	if err != nil {
		writeContentError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, convertEach(list.GetEntries(), describeEntry))
}

func (h volumeContent) MakeDir(w http.ResponseWriter, r *http.Request, id string, params wire.MakeDirParams) {
	entry, err := nodeOf(r).MakeDir(r.Context(), newPath(id, params))
	writeEntry(w, r, http.StatusCreated, entry, err)
}

func (h volumeContent) ReadFile(w http.ResponseWriter, r *http.Request, id string, params wire.ReadFileParams) {
	node, request := nodeOf(r), &nodev1.ReadFileRequest{At: volumePath(id, params.Path)}
	piece, err := node.ReadFile(r.Context(), request)
	if err != nil {
		writeContentError(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.FormatInt(piece.GetSize(), 10))
	connection := http.NewResponseController(w)
	defer connection.SetWriteDeadline(time.Time{}) //nolint:errcheck // The connection is gone then.
	for request.Version = piece.GetVersion(); ; {
		_ = connection.SetWriteDeadline(time.Now().Add(pieceTimeout))
		n, err := w.Write(piece.GetData())
		if request.Offset += int64(n); err != nil || request.Offset == piece.GetSize() || r.Method == http.MethodHead {
			return
		}
		if piece, err = node.ReadFile(r.Context(), request); err != nil {
			// The status is sent, so only a broken reply can tell the client.
			panic(http.ErrAbortHandler)
		}
	}
}

func (h volumeContent) WriteFile(w http.ResponseWriter, r *http.Request, id string, params wire.WriteFileParams) {
	entry, err := uploadToVolume(w, r, nodeOf(r), newPath(id, wire.MakeDirParams(params)))
	if err != nil {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
		_, _ = io.CopyN(io.Discard, r.Body, maxDiscard)
	}
	writeEntry(w, r, http.StatusCreated, entry, err)
}

func uploadToVolume(w http.ResponseWriter, r *http.Request, node nodev1.VolumeServiceClient, file *nodev1.NewPath) (*nodev1.VolumeEntry, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, failure(http.StatusUnsupportedMediaType, "a file for a volume cannot have the Content-Encoding %q", encoding)
	}
	connection := http.NewResponseController(w)
	request := &nodev1.WriteFileRequest{Upload: &nodev1.WriteFileRequest_File{File: file}, Size: max(0, r.ContentLength)}
	var piece bytes.Buffer
	piece.Grow(int(min(request.GetSize(), pieceBytes)) + bytes.MinRead)
	for {
		_ = connection.SetReadDeadline(time.Now().Add(pieceTimeout))
		piece.Reset()
		// Unlike io.ReadFull, this tells a body that is cut from one that has ended.
		n, err := piece.ReadFrom(io.LimitReader(r.Body, pieceBytes))
		if err != nil {
			_, _ = node.AbortWrite(context.WithoutCancel(r.Context()), &nodev1.AbortWriteRequest{UploadId: request.GetUploadId()})
			return nil, failure(http.StatusBadRequest, "cannot read the request body: %v", err)
		}
		_ = connection.SetReadDeadline(time.Time{})
		request.Data, request.Last = piece.Bytes(), n < pieceBytes
		written, err := node.WriteFile(r.Context(), request)
		if err != nil || request.GetLast() {
			return written.GetEntry(), err
		}
		request = &nodev1.WriteFileRequest{Upload: &nodev1.WriteFileRequest_UploadId{UploadId: written.GetUploadId()}}
	}
}
