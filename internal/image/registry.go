package image

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Remote is an image in a registry.
type Remote struct {
	Reference          string
	Username, Password string
	// AWSRegion, if set, makes Username and Password an AWS access key.
	AWSRegion string
	// Transport carries every request, to wherever the registry sends it.
	Transport http.RoundTripper
	// PlainHosts are the registries that may speak plain HTTP.
	PlainHosts []string
}

// IsListed reports whether an address is among hosts, ignoring the web's two default ports.
func IsListed(hosts []string, address string) bool {
	bare := func(s string) string { return strings.TrimSuffix(strings.TrimSuffix(s, ":443"), ":80") }
	return slices.ContainsFunc(hosts, func(host string) bool { return strings.EqualFold(bare(host), bare(address)) })
}

// encrypted keeps credentials off plain HTTP, which the library falls back to at
// any private address.
type encrypted Remote

func (e encrypted) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !IsListed(e.PlainHosts, request.URL.Host) {
		return nil, errors.New("plain HTTP is only for the server's --local-registry")
	}
	return e.Transport.RoundTrip(request)
}

// Resolve returns a reference that names the image by its digest.
func (r Remote) Resolve(ctx context.Context) (string, error) {
	ref, found, err := r.get(ctx)
	if err != nil {
		return "", err
	}
	return ref.Context().Digest(found.Digest.String()).String(), nil
}

// Pull adds an image from a registry.
func (t *Tree) Pull(ctx context.Context, r Remote, progress func(string)) (v1.Config, error) {
	_, found, err := r.get(ctx)
	if err != nil {
		return v1.Config{}, err
	}
	config, layers, err := describe(found)
	if err != nil {
		return v1.Config{}, r.failed(err)
	}
	return t.applyImage(ctx, config, layers, progress)
}

func describe(found *remote.Descriptor) (*v1.ConfigFile, []layerSource, error) {
	img, err := found.Image()
	if err != nil {
		return nil, nil, err
	}
	manifest, err := img.Manifest()
	if err != nil {
		return nil, nil, err
	}
	if manifest.Config.Size < 0 || manifest.Config.Size > maxJSON {
		return nil, nil, fmt.Errorf("its configuration is larger than %d MiB", maxJSON>>20)
	}
	config, err := img.ConfigFile()
	if err != nil {
		return nil, nil, err
	}
	var layers []layerSource
	for _, descriptor := range manifest.Layers {
		layers = append(layers, func() (io.ReadCloser, error) {
			layer, err := img.LayerByDigest(descriptor.Digest)
			if err != nil {
				return nil, err
			}
			return layer.Compressed()
		})
	}
	return config, layers, nil
}

func (r Remote) failed(err error) error {
	return refusal(fmt.Sprintf("cannot pull %q: %.1000v", r.Reference, err))
}

// A refusal is an ErrInvalid with a text of its own.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return ErrInvalid }

func (r Remote) get(ctx context.Context) (name.Reference, *remote.Descriptor, error) {
	ref, err := name.ParseReference(r.Reference)
	if err == nil && IsListed(r.PlainHosts, ref.Context().RegistryStr()) {
		ref, err = name.ParseReference(r.Reference, name.Insecure)
	}
	if err != nil {
		return nil, nil, r.failed(err)
	}
	credentials, err := r.credentials(ctx)
	if err != nil {
		return nil, nil, r.failed(err)
	}
	found, err := remote.Get(ref, remote.WithContext(ctx), remote.WithTransport(encrypted(r)),
		remote.WithAuth(credentials), remote.WithPlatform(platform))
	if err != nil {
		return nil, nil, r.failed(err)
	}
	return ref, found, nil
}

func (r Remote) credentials(ctx context.Context) (authn.Authenticator, error) {
	switch {
	case r.AWSRegion != "":
		return r.signInToECR(ctx)
	case r.Username != "":
		return &authn.Basic{Username: r.Username, Password: r.Password}, nil
	}
	return authn.Anonymous, nil
}

var awsRegion = regexp.MustCompile(`^[a-z0-9-]{1,32}$`)

// signInToECR trades an access key for the registry's password.
func (r Remote) signInToECR(ctx context.Context) (authn.Authenticator, error) {
	if !awsRegion.MatchString(r.AWSRegion) {
		return nil, fmt.Errorf("%q is not an AWS region", r.AWSRegion)
	}
	host := "api.ecr." + r.AWSRegion + ".amazonaws.com"
	if strings.HasPrefix(r.AWSRegion, "cn-") {
		host += ".cn"
	}
	const body = "{}"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken")
	key := aws.Credentials{AccessKeyID: r.Username, SecretAccessKey: r.Password}
	bodyHash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	if err := signer.NewSigner().SignHTTP(ctx, key, request, bodyHash, "ecr", r.AWSRegion, time.Now()); err != nil {
		return nil, err
	}
	response, err := r.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		AuthorizationData []struct{ AuthorizationToken string }
		Message           string
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxJSON)).Decode(&reply) != nil || len(reply.AuthorizationData) == 0 {
		return nil, fmt.Errorf("AWS answers %s: %s", response.Status, reply.Message)
	}
	token, err := base64.StdEncoding.DecodeString(reply.AuthorizationData[0].AuthorizationToken)
	username, password, _ := strings.Cut(string(token), ":")
	return &authn.Basic{Username: username, Password: password}, err
}
