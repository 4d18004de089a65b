package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"hash/maphash"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"hutch/internal/auth"
)

var errBadSignature = failure(http.StatusUnauthorized, "the signature is not valid for any running sandbox")

func isSigned(r *http.Request) bool {
	return r.URL.Path == "/files" && r.URL.Query().Has("signature")
}

// A signedURL grants one operation on one path, as one account.
type signedURL struct {
	query     url.Values
	operation string
}

func parseSignedURL(r *http.Request) signedURL {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return signedURL{query: r.URL.Query(), operation: "read"}
	}
	return signedURL{query: r.URL.Query(), operation: "write"}
}

func (u signedURL) signedWith(token string) bool {
	text := u.query.Get("path") + ":" + u.operation + ":" + u.query.Get("username") + ":" + token
	if u.query.Has("signature_expiration") {
		text += ":" + u.query.Get("signature_expiration")
	}
	sum := sha256.Sum256([]byte(text))
	// A plus sign that nobody escaped arrives as a space.
	given := strings.ReplaceAll(u.query.Get("signature"), " ", "+")
	return subtle.ConstantTimeCompare([]byte(given), []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))) == 1
}

// checkSignature admits a request that is signed for the sandbox, and leaves it no
// way to name an account other than the signed one.
func (g *Gateway) checkSignature(r *http.Request, id string) error {
	signed := parseSignedURL(r)
	if !signed.signedWith(g.master.Token(auth.SandboxAccess, id)) {
		return errBadSignature
	}
	if signed.query.Has("signature_expiration") {
		expiry, err := strconv.ParseInt(signed.query.Get("signature_expiration"), 10, 64)
		if err != nil || expiry < time.Now().Unix() {
			return failure(http.StatusUnauthorized, "signature is already expired")
		}
	}
	r.Header.Del("Authorization")
	return nil
}

// serveSignedURL serves a URL that names no sandbox.
func (g *Gateway) serveSignedURL(w http.ResponseWriter, r *http.Request) {
	id, err := g.findSigner(r)
	if err != nil {
		allowOrigin(w, r)
		writeError(w, err)
		return
	}
	g.serveAgent(w, r, id)
}

// findSigner tries the token of every running sandbox. A caller who has missed too
// often waits for a turn, so its good URLs are slowed rather than refused.
func (g *Gateway) findSigner(r *http.Request) (string, error) {
	tooMany := failure(http.StatusTooManyRequests, "too many URLs with a wrong signature came from this address")
	misses := g.misses.of(r)
	limited := misses.Tokens() < 1
	if limited {
		ctx, cancel := context.WithTimeout(r.Context(), missPatience)
		defer cancel()
		if misses.Wait(ctx) != nil {
			return "", tooMany
		}
	}
	signed := parseSignedURL(r)
	for _, route := range g.sandboxes.Running() {
		if id := route.Sandbox().ID; signed.signedWith(g.master.Token(auth.SandboxAccess, id)) {
			return id, nil
		}
	}
	started, err := g.sandboxes.JustStarted(r.Context())
	for _, id := range started {
		if signed.signedWith(g.master.Token(auth.SandboxAccess, id)) {
			return id, nil
		}
	}
	if limited || !misses.Allow() {
		return "", tooMany
	}
	return "", cmp.Or(err, errBadSignature)
}

const (
	missesPerSecond = 20
	missBurst       = 40
	missPatience    = 250 * time.Millisecond
)

// missLimiter hashes addresses into a fixed set of limiters, so that no number of
// addresses makes it grow.
type missLimiter struct {
	seed     maphash.Seed
	limiters [256]*rate.Limiter
}

func newMissLimiter() *missLimiter {
	m := &missLimiter{seed: maphash.MakeSeed()}
	for i := range m.limiters {
		m.limiters[i] = rate.NewLimiter(missesPerSecond, missBurst)
	}
	return m
}

func (m *missLimiter) of(r *http.Request) *rate.Limiter {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return m.limiters[maphash.String(m.seed, host)%uint64(len(m.limiters))]
}
