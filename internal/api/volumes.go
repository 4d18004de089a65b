package api

import (
	"net/http"

	"hutch/internal/auth"
	"hutch/internal/gen/volumecontentapi"
	"hutch/internal/gen/volumesapi"
	"hutch/internal/lobby"
	"hutch/internal/sandbox"
)

// volumes implements volumesapi.ServerInterface.
type volumes struct{ *Server }

func (s *Server) serveVolumes() {
	volumesapi.HandlerWithOptions(volumes{s}, volumesapi.StdHTTPServerOptions{BaseRouter: s.teamRoutes(), ErrorHandlerFunc: badParameter})
	volumecontentapi.HandlerWithOptions(volumeContent{}, volumecontentapi.StdHTTPServerOptions{
		BaseRouter:  s.volumeRoutes(),
		Middlewares: []volumecontentapi.MiddlewareFunc{s.findVolumeNode},
		ErrorHandlerFunc: func(w http.ResponseWriter, r *http.Request, err error) {
			writeContentError(w, r, failure(http.StatusBadRequest, "%v", err))
		},
	})
}

// volumeRoutes need the token of the volume in their path.
func (s *Server) volumeRoutes() routes {
	return routes{&s.router, func(_ string, next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if !s.master.Check(auth.Volume, r.PathValue("volumeID"), bearerToken(r)) {
				writeContentError(w, r, failure(http.StatusUnauthorized, "send the volume's token as a bearer token"))
				return
			}
			lobby.Admit(r.Context(), "")
			next(w, r)
		}
	}}
}

func describeVolume(v *sandbox.Volume) volumesapi.Volume {
	return volumesapi.Volume{VolumeID: v.ID, Name: v.Name}
}

func (h volumes) writeWithToken(w http.ResponseWriter, status int, v *sandbox.Volume) {
	described := describeVolume(v)
	described.Token = new(h.master.Token(auth.Volume, v.ID))
	writeJSON(w, status, described)
}

func (h volumes) CreateVolume(w http.ResponseWriter, r *http.Request) {
	var body volumesapi.NewVolume
	if !readJSON(w, r, &body) {
		return
	}
	v, err := h.control.CreateVolume(r.Context(), teamID(r), body.Name)
	if err != nil {
		writeError(w, r, err)
		return
	}
	noteCreated(r, v.ID)
	h.writeWithToken(w, http.StatusCreated, v)
}

func (h volumes) GetVolume(w http.ResponseWriter, r *http.Request, id string) {
	v, err := h.control.Volume(r.Context(), teamID(r), id)
	if err != nil {
		writeError(w, r, err)
		return
	}
	h.writeWithToken(w, http.StatusOK, v)
}

func (h volumes) ListVolumes(w http.ResponseWriter, r *http.Request) {
	found, err := h.control.Volumes(r.Context(), teamID(r))
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, convertEach(found, describeVolume))
}

func (h volumes) DeleteVolume(w http.ResponseWriter, r *http.Request, id string) {
	writeOutcome(w, r, h.control.DeleteVolume(r.Context(), teamID(r), id))
}
