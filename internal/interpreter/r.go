package interpreter

import (
	"errors"
	"fmt"
)

// An rLink does in R's own words what Hutch's kernels do on reading a cell's
// settings. Go's quoted strings are valid in R.
type rLink struct{ *jupyterLink }

const rRestoreEnv = `local({
	old <- getOption("hutch.env")
	for (name in names(old)) if (is.na(old[[name]])) Sys.unsetenv(name) else do.call(Sys.setenv, as.list(old[name]))
})`

func (r rLink) submit(job cell) error {
	if diff := job.Change; diff != nil {
		job.Code = rSetEnv(diff.Set)
		for _, name := range diff.Unset {
			job.Code += fmt.Sprintf("Sys.unsetenv(%q)\n", name)
		}
		if diff.Reseed {
			job.Code += `local({f <- file("/dev/urandom", "rb", raw = TRUE); set.seed(readBin(f, "integer")); close(f)})`
		}
	}
	if len(job.Env) == 0 {
		return r.jupyterLink.submit(job)
	}
	var names []byte
	for name := range job.Env {
		names = fmt.Appendf(names, ", %q", name)
	}
	save := fmt.Sprintf("options(hutch.env = Sys.getenv(c(NULL%s), NA, names = TRUE))\n", names)
	// The kernel takes requests in order, so nothing here waits for another.
	return errors.Join(
		r.jupyterLink.submit(cell{ID: job.ID + "-before", Code: save + rSetEnv(job.Env), Silent: true}),
		r.jupyterLink.submit(job),
		r.jupyterLink.submit(cell{ID: job.ID + "-after", Code: rRestoreEnv, Silent: true}),
	)
}

func rSetEnv(env map[string]string) string {
	var code []byte
	for name, value := range env {
		code = fmt.Appendf(code, "Sys.setenv(%q = %q)\n", name, value)
	}
	return string(code)
}
