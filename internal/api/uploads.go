package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"hutch/internal/auth"
	"hutch/internal/gen/templatesapi"
	"hutch/internal/lobby"
	"hutch/internal/template"
)

const (
	uploadPattern = "PUT /templates/uploads/{teamID}/{hash}/{expires}/{signature}"
	uploadLife    = 24 * time.Hour
)

func uploadSubject(team, hash string, expires int64) string {
	return fmt.Sprintf("%s/%s/%d", team, hash, expires)
}

func (h templates) GetUploadLink(w http.ResponseWriter, r *http.Request, ref, hash string) {
	if _, err := h.templates.Own(r.Context(), teamID(r), ref); err != nil {
		writeError(w, r, err)
		return
	}
	present, err := h.templates.HasUpload(r.Context(), teamID(r), hash)
	if err != nil {
		writeError(w, r, err)
		return
	}
	scheme := "http"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	subject := uploadSubject(teamID(r), hash, time.Now().Add(uploadLife).Unix())
	link := fmt.Sprintf("%s://%s/templates/uploads/%s/%s", scheme, r.Host, subject, h.master.Token(auth.Upload, subject))
	writeJSON(w, http.StatusCreated, templatesapi.UploadLink{Present: present, URL: link})
}

func (h templates) Upload(w http.ResponseWriter, r *http.Request, team, hash string, expires int64, signature string) {
	if !h.master.Check(auth.Upload, uploadSubject(team, hash, expires), signature) || time.Now().Unix() > expires {
		writeError(w, r, failure(http.StatusForbidden, "this upload link is wrong or has expired"))
		return
	}
	lobby.Admit(r.Context(), team)
	var err error = &http.MaxBytesError{}
	if r.ContentLength <= template.MaxUpload {
		err = h.templates.SaveUpload(r.Context(), team, hash, http.MaxBytesReader(w, r.Body, template.MaxUpload))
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
