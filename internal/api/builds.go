package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"hutch/internal/auth"
	"hutch/internal/gen/nodev1"
	"hutch/internal/gen/templatesapi"
	"hutch/internal/sandbox"
	"hutch/internal/template"
)

const (
	uploadPattern = "PUT /templates/uploads/{teamID}/{hash}/{expires}/{signature}"
	uploadLife    = 24 * time.Hour
)

func (h templates) RequestBuild(w http.ResponseWriter, r *http.Request) {
	var body templatesapi.NewBuild
	if !readJSON(w, r, &body) {
		return
	}
	resources := sandbox.DefaultResources
	resources.CPUs = valueOr(body.CPUCount, resources.CPUs)
	resources.MemoryMiB = valueOr(body.MemoryMB, resources.MemoryMiB)
	resources.DiskMiB = template.DiskFor(valueOr(body.MinFreeDiskMb, 0))
	t, b, err := h.service.Request(r.Context(), teamID(r), cmp.Or(body.Name, body.Alias), body.Tags, resources)
	if err != nil {
		writeError(w, r, err)
		return
	}
	noteCreated(r, b.ID)
	writeJSON(w, http.StatusAccepted, templatesapi.RequestedBuild{
		TemplateID: t.ID, BuildID: b.ID, Names: nameList(t.FullName()), Aliases: nameList(t.Name), Tags: b.Tags, Public: t.Public,
	})
}

func uploadSubject(team, hash string, expires int64) string {
	return fmt.Sprintf("%s/%s/%d", team, hash, expires)
}

func (h templates) GetUploadLink(w http.ResponseWriter, r *http.Request, ref, hash string) {
	if _, err := h.service.Own(r.Context(), teamID(r), ref); err != nil {
		writeError(w, r, err)
		return
	}
	present, err := h.service.HasUpload(r.Context(), teamID(r), hash)
	if err != nil {
		writeError(w, r, err)
		return
	}
	scheme := "http"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	subject := uploadSubject(teamID(r), hash, time.Now().Add(uploadLife).Unix())
	link := fmt.Sprintf("%s://%s/templates/uploads/%s/%s", scheme, r.Host, subject, h.server.master.Token(auth.Upload, subject))
	writeJSON(w, http.StatusCreated, templatesapi.UploadLink{Present: present, URL: link})
}

func (h templates) Upload(w http.ResponseWriter, r *http.Request, team, hash string, expires int64, signature string) {
	if !h.server.master.Check(auth.Upload, uploadSubject(team, hash, expires), signature) || time.Now().Unix() > expires {
		writeError(w, r, failure(http.StatusForbidden, "this upload link is wrong or has expired"))
		return
	}
	var err error = &http.MaxBytesError{}
	if r.ContentLength <= template.MaxUpload {
		err = h.service.SaveUpload(r.Context(), team, hash, http.MaxBytesReader(w, r.Body, template.MaxUpload))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = failure(http.StatusRequestEntityTooLarge, "an upload is at most %d GiB", template.MaxUpload>>30)
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		err = failure(http.StatusBadRequest, "the upload was cut short")
	}
	if err != nil {
		writeError(w, r, err)
	}
}

func (h templates) StartBuild(w http.ResponseWriter, r *http.Request, ref, id string) {
	var body templatesapi.Plan
	if !readJSON(w, r, &body) {
		return
	}
	plan := template.Plan{Template: body.FromTemplate, Archive: body.FromArchive, Start: body.StartCmd, Ready: body.ReadyCmd, Force: body.Force}
	for _, step := range body.Steps {
		plan.Steps = append(plan.Steps, template.Step{Type: step.Type, Args: step.Args, FilesHash: step.FilesHash, Force: step.Force})
	}
	b, err := h.service.Build(r.Context(), teamID(r), ref, id)
	if err == nil && body.FromImage != "" {
		plan.Image, err = registryImage(body.FromImage, body.FromImageRegistry)
	}
	if err == nil {
		err = h.service.Start(r.Context(), teamID(r), b, plan)
	}
	if err != nil {
		writeError(w, r, err)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

func registryImage(reference string, login *templatesapi.Registry) (*nodev1.RegistryImage, error) {
	image := &nodev1.RegistryImage{Reference: reference}
	if login == nil {
		return image, nil
	}
	switch login.Type {
	case "registry":
		image.Username, image.Password = login.Username, login.Password
	case "aws":
		image.Username, image.Password, image.AwsRegion = login.AwsAccessKeyID, login.AwsSecretAccessKey, login.AwsRegion
	case "gcp":
		image.Username, image.Password = "_json_key", strings.TrimPrefix(login.ServiceAccountJSON, "\uFEFF")
	default:
		return nil, failure(http.StatusBadRequest, "the type of a registry is registry, aws or gcp, not %.50q", login.Type)
	}
	if image.Username == "" || image.Password == "" || login.Type == "aws" && image.AwsRegion == "" {
		return nil, failure(http.StatusBadRequest, "the %s credentials are incomplete", login.Type)
	}
	return image, nil
}

func (h templates) GetBuildStatus(w http.ResponseWriter, r *http.Request, ref, id string, params templatesapi.GetBuildStatusParams) {
	var level slog.Level
	offset := int(valueOr(params.LogsOffset, 0))
	p, err := parsePage(params.Limit, nil)
	if level.UnmarshalText([]byte(valueOr(params.Level, "debug"))) != nil || offset < 0 {
		err = failure(http.StatusBadRequest, "level must be debug, info, warn or error, and logsOffset cannot be negative")
	}
	if err != nil {
		writeError(w, r, err)
		return
	}
	b, err := h.service.Build(r.Context(), teamID(r), ref, id)
	if err != nil {
		writeError(w, r, err)
		return
	}
	entries, err := h.service.Log(r.Context(), b, level, offset, p.limit)
	if err != nil {
		writeError(w, r, err)
		return
	}
	reply := templatesapi.BuildStatus{TemplateID: b.TemplateID, BuildID: b.ID, Status: string(b.Status)}
	for _, e := range entries {
		reply.Logs = append(reply.Logs, e.Message)
		reply.LogEntries = append(reply.LogEntries, templatesapi.LogEntry{
			Timestamp: e.Time, Level: strings.ToLower(e.Level.String()), Step: e.Step, Message: e.Message,
		})
	}
	if b.Status == sandbox.BuildFailed {
		reply.Reason = &templatesapi.Reason{Message: b.Failure, Step: b.FailedStep}
	}
	writeJSON(w, http.StatusOK, reply)
}
