package interpreter

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/uuid"
)

// maxContexts bounds what a caller can start with no token, which the SDKs do
// not send for contexts.
const maxContexts = 64

// A registry holds the contexts of a guest, oldest first.
type registry struct {
	dir   string // for the kernels' own files
	cwd   string
	claim func() *claim

	mu       sync.Mutex
	contexts []*codeContext
	defaults map[string]*codeContext // by language
}

func newRegistry(dir, cwd string, claim func() *claim) *registry {
	r := &registry{dir: dir, cwd: cwd, claim: claim, defaults: map[string]*codeContext{}}
	// Programs expect to find these two listed. Their kernels start on first use.
	for _, name := range []string{languagePython, languageJavaScript} {
		r.defaults[name] = r.add(builtinLanguages[name], cwd)
	}
	return r
}

func (r *registry) add(lang *language, cwd string) *codeContext {
	c := &codeContext{
		ID: uuid.NewString(), Language: lang.name, Cwd: cwd,
		language: lang, dir: r.dir, claim: r.claim, turn: make(chan struct{}, 1),
	}
	r.contexts = append(r.contexts, c)
	return c
}

func (r *registry) list() []*codeContext {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]*codeContext{}, r.contexts...)
}

func (r *registry) find(id, language string) (*codeContext, error) {
	if id != "" {
		return r.byID(id)
	}
	return r.byLanguage(language)
}

func (r *registry) byID(id string) (*codeContext, error) {
	for _, c := range r.list() {
		if c.ID == id {
			return c, nil
		}
	}
	return nil, refuse(http.StatusNotFound, "context %s not found", id)
}

// byLanguage gives a language's default context, and makes it if need be.
func (r *registry) byLanguage(name string) (*codeContext, error) {
	name = canonicalLanguage(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.defaults[name] == nil {
		lang, err := findLanguage(name, r.claim(), r.cwd)
		if err != nil {
			return nil, err
		}
		r.defaults[name] = r.add(lang, r.cwd)
	}
	return r.defaults[name], nil
}

func (r *registry) create(name, cwd string) (*codeContext, error) {
	lang, err := findLanguage(canonicalLanguage(name), r.claim(), r.cwd)
	if err != nil {
		return nil, err
	}
	if cwd = cmp.Or(cwd, r.cwd); !filepath.IsAbs(cwd) {
		cwd = filepath.Join(r.cwd, cwd)
	}
	if _, err := os.Stat(cwd + "/."); err != nil {
		return nil, refuse(http.StatusBadRequest, "cwd %s is not a directory: %v", cwd, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.contexts) >= maxContexts {
		return nil, refuse(http.StatusTooManyRequests, "a sandbox has at most %d contexts: remove one first", maxContexts)
	}
	return r.add(lang, cwd), nil
}

func (r *registry) remove(c *codeContext) {
	r.mu.Lock()
	r.contexts = slices.DeleteFunc(r.contexts, func(other *codeContext) bool { return other == c })
	if r.defaults[c.Language] == c {
		delete(r.defaults, c.Language)
	}
	r.mu.Unlock()
	c.close()
}
