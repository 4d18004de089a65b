package api

import (
	"net/http"

	"hutch/internal/gen/templatesapi"
	"hutch/internal/sandbox"
	"hutch/internal/template"
)

// ServeTemplates adds the routes of templates, builds and tags.
func (s *Server) ServeTemplates(service *template.Service) {
	s.templates = service
	templatesapi.HandlerWithOptions(templates{s}, templatesapi.StdHTTPServerOptions{
		BaseRouter: s.teamRoutes(uploadPattern), ErrorHandlerFunc: badParameter,
	})
}

// templates implements templatesapi.ServerInterface.
type templates struct{ *Server }

func (h templates) ListTemplates(w http.ResponseWriter, r *http.Request) {
	h.list(w, r, sandbox.Page{})
}

func (h templates) ListTemplatesInPages(w http.ResponseWriter, r *http.Request, params templatesapi.ListTemplatesInPagesParams) {
	p, err := parsePage(params.Limit, params.NextToken)
	if err != nil {
		writeError(w, r, err)
		return
	}
	h.list(w, r, p)
}

func (h templates) list(w http.ResponseWriter, r *http.Request, p sandbox.Page) {
	found, next, err := h.templates.List(r.Context(), teamID(r), p)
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
	t, builds, err := h.pageOfBuilds(w, r, ref, templatesapi.ListBuildsParams{Limit: params.Limit, NextToken: params.NextToken})
	if err != nil {
		writeError(w, r, err)
		return
	}
	reply := templatesapi.TemplateWithBuilds{
		TemplateID: t.ID, Names: nameList(t.FullName()), Aliases: nameList(t.Name), Public: t.Public,
		Builds: builds, CreatedAt: t.CreatedAt, UpdatedAt: t.CreatedAt,
	}
	if len(builds) > 0 {
		reply.UpdatedAt = builds[0].CreatedAt
	}
	writeJSON(w, http.StatusOK, reply)
}

func (h templates) DescribeTemplate(w http.ResponseWriter, r *http.Request, ref string) {
	t, err := h.templates.Describe(r.Context(), teamID(r), ref)
	if err != nil {
		writeError(w, r, err)
		return
	}
	reply := templatesapi.TemplateDetail{
		TemplateID: t.ID, Names: nameList(t.FullName()), Public: t.Public, IsDefault: t.TeamID == "",
		BuildStatus: string(t.Status), BuildCount: t.BuildCount, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt,
	}
	if t.Default != nil {
		reply.DefaultBuild = new(describeBuild(*t.Default))
	}
	writeJSON(w, http.StatusOK, reply)
}

func (h templates) FindTemplate(w http.ResponseWriter, r *http.Request, ref string) {
	t, err := h.templates.Find(r.Context(), teamID(r), ref)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, templatesapi.Found{TemplateID: t.ID, Public: t.Public})
}

func (h templates) DeleteTemplate(w http.ResponseWriter, r *http.Request, ref string) {
	writeOutcome(w, r, h.templates.Delete(r.Context(), teamID(r), ref))
}

func (h templates) UpdateTemplateV1(w http.ResponseWriter, r *http.Request, ref string) {
	h.UpdateTemplate(w, r, ref)
}

func (h templates) UpdateTemplate(w http.ResponseWriter, r *http.Request, ref string) {
	var body templatesapi.Update
	if !readJSON(w, r, &body) {
		return
	}
	t, err := h.templates.Own(r.Context(), teamID(r), ref)
	if err == nil && body.Public != nil {
		err = h.templates.Publish(r.Context(), t, *body.Public)
	}
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, templatesapi.Names{Names: nameList(t.FullName())})
}

func (h templates) ListTags(w http.ResponseWriter, r *http.Request, ref string) {
	tags, err := h.templates.Tags(r.Context(), teamID(r), ref)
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
	b, tags, err := h.templates.AssignTags(r.Context(), teamID(r), body.Target, body.Tags)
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
	writeOutcome(w, r, h.templates.RemoveTags(r.Context(), teamID(r), body.Name, body.Tags))
}

func (h templates) Prune(w http.ResponseWriter, r *http.Request) {
	removed, err := h.templates.Prune(r.Context(), teamID(r))
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, templatesapi.Pruned{Builds: removed})
}
