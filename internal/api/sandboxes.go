package api

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"hutch/internal/auth"
	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
)

const (
	// envdVersion is the highest that any SDK feature asks for.
	envdVersion = "0.6.4"
	// clientID is required by clients and used by none.
	clientID = "hutch"

	// Default timeouts, in seconds: of the /v2 routes, and of all others.
	defaultTimeout      = 300
	defaultShortTimeout = 15
)

// sandboxes implements sandboxesapi.ServerInterface.
type sandboxes struct {
	*Server
}

func (h sandboxes) CreateSandbox(w http.ResponseWriter, r *http.Request) {
	h.create(w, r, defaultTimeout)
}

func (h sandboxes) CreateSandboxV1(w http.ResponseWriter, r *http.Request) {
	h.create(w, r, defaultShortTimeout)
}

func (h sandboxes) create(w http.ResponseWriter, r *http.Request, timeout int64) {
	var body sandboxesapi.CreateRequest
	if !readJSON(w, r, &body) {
		return
	}
	settings, err := parseSettings(&body, timeout)
	if err == nil {
		err = refuseResize(body.CPUCount, body.MemoryMB, func() (sandbox.Resources, error) {
			return h.templates.Resources(r.Context(), teamID(r), body.TemplateID)
		})
	}
	if err != nil {
		writeError(w, r, err)
		return
	}
	settings.Network.Egress = h.vault.SealEgress(teamID(r), settings.Network.Egress)
	created, err := h.control.Create(r.Context(), teamID(r), body.TemplateID, settings)
	if err != nil {
		writeError(w, r, err)
		return
	}
	noteCreated(r, created.ID)
	writeJSON(w, http.StatusCreated, h.access(created))
}

func parseSettings(body *sandboxesapi.CreateRequest, defaultTimeout int64) (sandbox.Settings, error) {
	timeout, timeoutErr := parseSeconds("timeout", valueOr(body.Timeout, defaultTimeout))
	settings := sandbox.Settings{
		Timeout:  timeout,
		Metadata: body.Metadata,
		Env:      body.EnvVars,
		Lifecycle: sandbox.Lifecycle{
			AutoPause:  body.AutoPause,
			FilesOnly:  !valueOr(body.AutoPauseMemory, true),
			AutoResume: body.AutoResume.Enabled,
		},
	}
	for _, mount := range body.VolumeMounts {
		settings.Mounts = append(settings.Mounts, sandbox.Mount{Name: mount.Name, Path: mount.Path})
	}
	switch {
	case body.TemplateID == "":
		return settings, failure(http.StatusBadRequest, "templateID is required")
	case body.AutoPauseMemory != nil && !body.AutoPause:
		return settings, failure(http.StatusBadRequest, "autoPauseMemory needs autoPause")
	case body.PausedRetentionSeconds != nil:
		return settings, notImplemented("pausedRetentionSeconds")
	}
	err := cmp.Or(timeoutErr, parseNetworkSettings(body, &settings))
	return settings, err
}

func parseSeconds(field string, seconds int64) (time.Duration, error) {
	if seconds < 0 || seconds > math.MaxInt32 {
		return 0, failure(http.StatusBadRequest, "%s must be from 0 to %d seconds, not %d", field, math.MaxInt32, seconds)
	}
	return time.Duration(seconds) * time.Second, nil
}

// refuseResize refuses resources other than those that current gives.
func refuseResize(cpuCount, memoryMB *int, current func() (sandbox.Resources, error)) error {
	if cpuCount == nil && memoryMB == nil {
		return nil
	}
	const refusal = "%s other than the template's %d is not implemented in Hutch: build a template of that size"
	switch size, err := current(); {
	case err != nil:
		return err
	case valueOr(cpuCount, size.CPUs) != size.CPUs:
		return failure(http.StatusNotImplemented, refusal, "cpuCount", size.CPUs)
	case valueOr(memoryMB, size.MemoryMiB) != size.MemoryMiB:
		return failure(http.StatusNotImplemented, refusal, "memoryMB", size.MemoryMiB)
	}
	return nil
}

func (h sandboxes) keepsSize(r *http.Request, id string, cpuCount, memoryMB *int) error {
	return refuseResize(cpuCount, memoryMB, func() (sandbox.Resources, error) {
		found, err := h.control.Get(r.Context(), teamID(r), id)
		if err != nil {
			return sandbox.Resources{}, err
		}
		return found.Resources, nil
	})
}

func (h sandboxes) GetSandbox(w http.ResponseWriter, r *http.Request, id string) {
	found, err := h.control.Get(r.Context(), teamID(r), id)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, h.detail(found))
}

func (h sandboxes) KillSandbox(w http.ResponseWriter, r *http.Request, id string) {
	writeOutcome(w, r, h.control.Kill(r.Context(), teamID(r), id))
}

// access is what a client needs to talk to a sandbox.
func (h sandboxes) access(sb *sandbox.Sandbox) *sandboxesapi.SandboxAccess {
	reply := &sandboxesapi.SandboxAccess{
		SandboxID:       sb.ID,
		TemplateID:      sb.TemplateID,
		Alias:           sb.Alias,
		ClientID:        clientID,
		EnvdVersion:     envdVersion,
		EnvdAccessToken: h.master.Token(auth.SandboxAccess, sb.ID),
		Domain:          h.domain,
		CPUCount:        sb.Resources.CPUs,
		MemoryMB:        sb.Resources.MemoryMiB,
	}
	if sb.Network.Ingress.Private {
		reply.TrafficAccessToken = h.master.Token(auth.Traffic, sb.ID)
	}
	return reply
}

// summarize is what a list says of a sandbox.
func summarize(sb *sandbox.Sandbox) sandboxesapi.Sandbox {
	return sandboxesapi.Sandbox{
		SandboxID:   sb.ID,
		TemplateID:  sb.TemplateID,
		Alias:       sb.Alias,
		ClientID:    clientID,
		EnvdVersion: envdVersion,
		State:       sandboxesapi.State(sb.State()),
		StartedAt:   sb.StartedAt.UTC(),
		EndAt:       sb.EndAt().UTC(),
		CPUCount:    sb.Resources.CPUs,
		MemoryMB:    sb.Resources.MemoryMiB,
		DiskSizeMB:  sb.Resources.DiskMiB,
		Metadata:    sb.Metadata,
		VolumeMounts: convertEach(sb.Mounts, func(m sandbox.Mount) sandboxesapi.Mount {
			return sandboxesapi.Mount{Name: m.Name, Path: m.Path}
		}),
	}
}

func (h sandboxes) detail(sb *sandbox.Sandbox) sandboxesapi.Sandbox {
	reply := summarize(sb)
	reply.EnvdAccessToken = h.master.Token(auth.SandboxAccess, sb.ID)
	reply.Domain = h.domain
	reply.AllowInternetAccess = sb.Network.Egress.AllowInternet
	// What does not decrypt is left out here, and reported to the requests that need it.
	egress, _ := h.vault.OpenEgress(sb.TeamID, sb.Network.Egress)
	reply.Network = describeNetwork(sandbox.Network{Ingress: sb.Network.Ingress, Egress: egress})
	reply.Lifecycle = &sandboxesapi.Lifecycle{OnTimeout: sandboxesapi.OnTimeoutKill, AutoResume: sb.Lifecycle.AutoResume}
	if sb.Lifecycle.AutoPause {
		reply.Lifecycle.OnTimeout = sandboxesapi.OnTimeoutPause
	}
	switch {
	case sb.State() != sandbox.StatePaused:
	case sb.Saved.Memory:
		reply.PauseMode = new(sandboxesapi.PauseModeFull)
	default:
		reply.PauseMode = new(sandboxesapi.PauseModeFilesystem)
	}
	return reply
}

func (h sandboxes) ListOwnTeams(w http.ResponseWriter, r *http.Request) {
	team, err := h.teams.Get(r.Context(), teamID(r))
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, []sandboxesapi.OwnTeam{{TeamID: team.ID, Name: team.Name, APIKey: apiKey(r), IsDefault: true}})
}
