package api

import (
	"net/http"

	"hutch/internal/gen/templatesapi"
	"hutch/internal/sandbox"
	"hutch/internal/template"
)

// ServeTemplates adds the routes of templates, builds and tags.
func (s *Server) ServeTemplates(service *template.Service) {
	templatesapi.HandlerWithOptions(templates{s, service}, templatesapi.StdHTTPServerOptions{
		BaseRouter: s.teamRoutes(uploadPattern), ErrorHandlerFunc: badParameter,
	})
}

type templates struct {
	server  *Server
	service *template.Service
}

func (h templates) ListTemplates(w http.ResponseWriter, r *http.Request) {
	h.list(w, r, sandbox.Page{})
}

func (h templates) ListTemplatesInPages(w http.ResponseWriter, r *http.Request, params templatesapi.ListTemplatesInPagesParams) {
	p, err := parsePage(params.Limit, params.NextToken)
	if err != nil {
		writeError(w, r, err)
		return
	}
	h.list(w, r, sandbox.Page{Limit: p.limit, Token: p.after})
}

func (h templates) list(w http.ResponseWriter, r *http.Request, p sandbox.Page) {
	found, next, err := h.service.List(r.Context(), teamID(r), p)
	if err != nil {
		writeError(w, r, err)
		return
	}
	listed := make([]templatesapi.Template, len(found))
	for i, t := range found {
		listed[i] = templatesapi.Template{
			TemplateID: t.ID, Names: nameList(t.FullName()), Aliases: nameList(t.Name), Public: t.Public,
			BuildID: t.Build.ID, BuildStatus: string(t.Build.Status), BuildCount: t.BuildCount,
			CPUCount: t.Build.Resources.CPUs, MemoryMB: t.Build.Resources.MemoryMiB, DiskSizeMB: t.Build.Resources.DiskMiB,
			EnvdVersion: envdVersion, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt,
		}
	}
	setNextPage(w, next)
	writeJSON(w, http.StatusOK, listed)
}

// nameList is empty for an unnamed template.
func nameList(name string) []string {
	if name == "" {
		return nil
	}
	return []string{name}
}

func (h templates) GetTemplate(w http.ResponseWriter, r *http.Request, ref string, params templatesapi.GetTemplateParams) {
	p, err := parsePage(params.Limit, params.NextToken)
	if err != nil {
		writeError(w, r, err)
		return
	}
	t, err := h.service.Find(r.Context(), teamID(r), ref)
	if err != nil {
		writeError(w, r, err)
		return
	}
	builds, next, err := h.service.Builds(r.Context(), t, sandbox.Page{Limit: p.limit, Token: p.after})
	if err != nil {
		writeError(w, r, err)
		return
	}
	reply := templatesapi.TemplateWithBuilds{
		TemplateID: t.ID, Names: nameList(t.FullName()), Aliases: nameList(t.Name), Public: t.Public,
		CreatedAt: t.CreatedAt, UpdatedAt: t.CreatedAt,
	}
	if len(builds) > 0 {
		reply.UpdatedAt = builds[0].CreatedAt
	}
	for _, b := range builds {
		reply.Builds = append(reply.Builds, templatesapi.Build{
			BuildID: b.ID, Status: string(b.Status), EnvdVersion: envdVersion, CreatedAt: b.CreatedAt, UpdatedAt: b.CreatedAt,
			CPUCount: b.Resources.CPUs, MemoryMB: b.Resources.MemoryMiB, DiskSizeMB: b.Resources.DiskMiB,
		})
	}
	setNextPage(w, next)
	writeJSON(w, http.StatusOK, reply)
}

func (h templates) FindTemplate(w http.ResponseWriter, r *http.Request, ref string) {
	t, err := h.service.Find(r.Context(), teamID(r), ref)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, templatesapi.Found{TemplateID: t.ID, Public: t.Public})
}

func (h templates) DeleteTemplate(w http.ResponseWriter, r *http.Request, ref string) {
	if err := h.server.control.DeleteTemplate(r.Context(), teamID(r), ref); err != nil {
		writeError(w, r, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (h templates) UpdateTemplateV1(w http.ResponseWriter, r *http.Request, ref string) {
	h.UpdateTemplate(w, r, ref)
}

func (h templates) UpdateTemplate(w http.ResponseWriter, r *http.Request, ref string) {
	var body templatesapi.Update
	if !readJSON(w, r, &body) {
		return
	}
	t, err := h.service.Own(r.Context(), teamID(r), ref)
	if err == nil && body.Public != nil {
		err = h.service.Publish(r.Context(), t, *body.Public)
	}
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, templatesapi.Names{Names: nameList(t.FullName())})
}

func (h templates) ListTags(w http.ResponseWriter, r *http.Request, ref string) {
	tags, err := h.service.Tags(r.Context(), teamID(r), ref)
	if err != nil {
		writeError(w, r, err)
		return
	}
	listed := make([]templatesapi.Tag, len(tags))
	for i, tag := range tags {
		listed[i] = templatesapi.Tag{Tag: tag.Name, BuildID: tag.BuildID, CreatedAt: tag.CreatedAt}
	}
	writeJSON(w, http.StatusOK, listed)
}

func (h templates) AssignTags(w http.ResponseWriter, r *http.Request) {
	var body templatesapi.Assignment
	if !readJSON(w, r, &body) {
		return
	}
	b, tags, err := h.service.AssignTags(r.Context(), teamID(r), body.Target, body.Tags)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusCreated, templatesapi.Assigned{BuildID: b.ID, Tags: tags})
}

func (h templates) RemoveTags(w http.ResponseWriter, r *http.Request) {
	var body templatesapi.Removal
	if !readJSON(w, r, &body) {
		return
	}
	if err := h.service.RemoveTags(r.Context(), teamID(r), body.Name, body.Tags); err != nil {
		writeError(w, r, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (h templates) Prune(w http.ResponseWriter, r *http.Request) {
	removed, err := h.service.Prune(r.Context(), teamID(r))
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, templatesapi.Pruned{Builds: removed})
}
