package api

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"hutch/internal/gen/nodev1"
	"hutch/internal/gen/templatesapi"
	"hutch/internal/sandbox"
	"hutch/internal/template"
)

func (h templates) RequestBuild(w http.ResponseWriter, r *http.Request) {
	var body templatesapi.NewBuild
	if !readJSON(w, r, &body) {
		return
	}
	if body.MaxCPUCount != nil || body.MaxMemoryMB != nil {
		writeError(w, r, failure(http.StatusNotImplemented, "maxCpuCount and maxMemoryMB are not implemented in Hutch: a template has one size"))
		return
	}
	resources := sandbox.DefaultResources
	resources.CPUs = valueOr(body.CPUCount, resources.CPUs)
	resources.MemoryMiB = valueOr(body.MemoryMB, resources.MemoryMiB)
	resources.DiskMiB = template.DiskFor(valueOr(body.MinFreeDiskMb, 0))
	t, b, err := h.templates.Request(r.Context(), teamID(r), cmp.Or(body.Name, body.Alias), body.Tags, resources)
	if err != nil {
		writeError(w, r, err)
		return
	}
	noteCreated(r, b.ID)
	writeJSON(w, http.StatusAccepted, templatesapi.RequestedBuild{
		TemplateID: t.ID, BuildID: b.ID, Names: nameList(t.FullName()), Aliases: nameList(t.Name), Tags: b.Tags, Public: t.Public,
	})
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
	b, err := h.templates.Build(r.Context(), teamID(r), ref, id)
	if err == nil && body.FromImage != "" {
		plan.Image, err = registryImage(body.FromImage, body.FromImageRegistry)
	}
	if err == nil {
		err = h.templates.Start(r.Context(), teamID(r), b, plan)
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
	b, err := h.templates.Build(r.Context(), teamID(r), ref, id)
	if err != nil {
		writeError(w, r, err)
		return
	}
	entries, err := h.templates.Log(r.Context(), b, level, offset, p.Limit)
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

func (h templates) ListBuilds(w http.ResponseWriter, r *http.Request, ref string, params templatesapi.ListBuildsParams) {
	_, builds, err := h.pageOfBuilds(w, r, ref, params)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, builds)
}

var buildStatuses = []sandbox.BuildStatus{sandbox.BuildWaiting, sandbox.BuildBuilding, sandbox.BuildReady, sandbox.BuildFailed}

// pageOfBuilds also tells the client of the next page.
func (h templates) pageOfBuilds(w http.ResponseWriter, r *http.Request, ref string, params templatesapi.ListBuildsParams) (*sandbox.Template, []templatesapi.Build, error) {
	page, err := parsePage(params.Limit, params.NextToken)
	if err != nil {
		return nil, nil, err
	}
	if max(len(params.Tags), len(params.Statuses)) > maxPageSize {
		return nil, nil, failure(http.StatusBadRequest, "give at most %d tags and statuses", maxPageSize)
	}
	filter := sandbox.BuildFilter{Tags: convertEach(params.Tags, strings.ToLower)}
	for _, status := range params.Statuses {
		if !slices.Contains(buildStatuses, sandbox.BuildStatus(status)) {
			return nil, nil, failure(http.StatusBadRequest, "a status is one of %v, not %.100q", buildStatuses, status)
		}
		filter.Statuses = append(filter.Statuses, sandbox.BuildStatus(status))
	}
	t, err := h.templates.Find(r.Context(), teamID(r), ref)
	if err != nil {
		return nil, nil, err
	}
	builds, next, err := h.templates.Builds(r.Context(), t, filter, page)
	setNextPage(w, next)
	return t, convertEach(builds, describeBuild), err
}

func describeBuild(b sandbox.TaggedBuild) templatesapi.Build {
	reply := templatesapi.Build{
		BuildID: b.ID, Status: string(b.Status), Tags: b.CurrentTags, EnvdVersion: envdVersion, CreatedAt: b.CreatedAt, UpdatedAt: b.CreatedAt,
		CPUCount: b.Resources.CPUs, MemoryMB: b.Resources.MemoryMiB, DiskSizeMB: b.Resources.DiskMiB,
	}
	if !b.FinishedAt.IsZero() {
		reply.UpdatedAt, reply.FinishedAt = b.FinishedAt.UTC(), new(b.FinishedAt.UTC())
	}
	return reply
}
