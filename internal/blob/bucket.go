package blob

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"
)

// ErrBucket marks a failure of the bucket, which says nothing about the blob.
var ErrBucket = errors.New("the bucket failed")

const (
	// transfers is how many requests one operation has in flight.
	transfers = 8
	attempts  = 4
	// leastProgress is what a request must move within the bucket's patience.
	leastProgress = 1 << 20
)

// Bucket is the part of an S3 bucket that one installation has. Its errors wrap
// ErrBucket, or fs.ErrNotExist for a missing object.
type Bucket struct {
	client       minio.Core
	name, prefix string
	patience     time.Duration
}

// OpenBucket takes s3://NAME[/PREFIX][?endpoint=URL&region=REGION], and makes no
// request. A request fails once it has gone for patience without moving a MiB.
func OpenBucket(address string, patience time.Duration) (*Bucket, error) {
	errForm := errors.New("a bucket is named like s3://NAME/PREFIX?endpoint=http://HOST:PORT&region=REGION, with its credentials in the environment")
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "s3" || parsed.Host == "" || parsed.User != nil {
		return nil, errForm
	}
	query := parsed.Query()
	endpoint, err := url.Parse(cmp.Or(query.Get("endpoint"), "https://s3.amazonaws.com"))
	region := cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"))
	query.Del("endpoint")
	if query.Del("region"); err != nil || len(query) > 0 || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errForm
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.MaxIdleConnsPerHost = 8 * transfers
	client, err := minio.NewCore(endpoint.Host, &minio.Options{Creds: ambientCredentials(), Secure: secure, Region: region, Transport: transport, MaxRetries: attempts})
	if err != nil {
		return nil, err
	}
	prefix := strings.TrimPrefix(strings.Trim(parsed.Path, "/")+"/", "/")
	return &Bucket{client: *client, name: parsed.Host, prefix: prefix, patience: patience}, nil
}

// ambientCredentials asks for a role only where the environment names one, so that
// a forgotten key never sends a request to a cloud's metadata address.
func ambientCredentials() *credentials.Credentials {
	if os.Getenv("AWS_ACCESS_KEY_ID") == "" && cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != "" {
		return credentials.NewIAM("")
	}
	return credentials.NewEnvAWS()
}

// A watchdog ends a request that has stalled. As a reader, it counts progress.
type watchdog struct {
	timer    *time.Timer
	patience time.Duration
	moved    atomic.Int64
}

func (w *watchdog) feed() { w.timer.Reset(w.patience) }

func (w *watchdog) Read(data []byte) (int, error) {
	if w.moved.Add(int64(len(data))) >= leastProgress {
		w.moved.Store(0)
		w.feed()
	}
	return len(data), nil
}

func (w *watchdog) Write(data []byte) (int, error) { return w.Read(data) }

func (b *Bucket) request(ctx context.Context, name string, do func(context.Context, *watchdog) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	w := &watchdog{patience: b.patience}
	w.timer = time.AfterFunc(b.patience, func() { cancel(fmt.Errorf("%w: it made no progress for %s", ErrBucket, b.patience)) })
	defer w.timer.Stop()
	err := do(ctx, w)
	if _, local := errors.AsType[*fs.PathError](err); err == nil || local {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	refusal := minio.ToErrorResponse(err)
	if refusal.Code == minio.NoSuchKey {
		return fmt.Errorf("the bucket has no %s: %w", name, fs.ErrNotExist)
	}
	// Users get to read the error, and addresses are the operator's business.
	if _, ok := errors.AsType[net.Error](err); ok {
		slog.WarnContext(ctx, "the bucket cannot be reached", "error", err)
		return fmt.Errorf("%w: it cannot be reached, and the server's log says why", ErrBucket)
	}
	return fmt.Errorf("%w: %s", ErrBucket, cmp.Or(err.Error(), http.StatusText(refusal.StatusCode)))
}

func (b *Bucket) put(ctx context.Context, name string, content io.Reader, size int64) error {
	return b.request(ctx, name, func(ctx context.Context, w *watchdog) error {
		ended := make(chan error, 1)
		go func() {
			_, err := b.client.Client.PutObject(ctx, b.name, b.prefix+name, content, size, minio.PutObjectOptions{Progress: w, NumThreads: transfers / 2})
			ended <- err
		}()
		// The client spends up to a minute on aborting a multipart upload, while a guest may stand frozen.
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// Write stores a small object.
func (b *Bucket) Write(ctx context.Context, name string, content []byte) error {
	return b.put(ctx, name, bytes.NewReader(content), int64(len(content)))
}

// Upload stores a file. The object appears whole or not at all.
func (b *Bucket) Upload(ctx context.Context, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return b.put(ctx, name, file, info.Size())
}

func (b *Bucket) get(ctx context.Context, name string, options minio.GetObjectOptions, to io.Writer) error {
	return b.request(ctx, name, func(ctx context.Context, w *watchdog) error {
		body, _, _, err := b.client.GetObject(ctx, b.name, b.prefix+name, options)
		// The client takes any 404 for a missing object, a proxy's own page too.
		if refusal := minio.ToErrorResponse(err); refusal.StatusCode == http.StatusNotFound && refusal.XMLName.Local == "" {
			return errors.New("what answered 404 at its address is not an S3 server")
		} else if err != nil {
			return err
		}
		defer body.Close()
		_, err = io.CopyBuffer(io.MultiWriter(to, w), body, make([]byte, 256<<10))
		return err
	})
}

// Read gives a small object.
func (b *Bucket) Read(ctx context.Context, name string) ([]byte, error) {
	var content bytes.Buffer
	err := b.get(ctx, name, minio.GetObjectOptions{}, &content)
	return content.Bytes(), err
}

// Download fills a file with an object of a known size, several ranges at a time.
func (b *Bucket) Download(ctx context.Context, name string, size int64, file *os.File) error {
	ranges, ctx := errgroup.WithContext(ctx)
	ranges.SetLimit(transfers / 2)
	for offset := int64(0); offset < size; offset += chunkSize {
		ranges.Go(func() error { return b.downloadRange(ctx, name, offset, min(offset+chunkSize, size), file) })
	}
	return ranges.Wait()
}

// downloadRange goes on where a reply broke off. The client itself repeats only a
// request that has had no answer.
func (b *Bucket) downloadRange(ctx context.Context, name string, offset, end int64, file *os.File) error {
	for attempt := 1; ; attempt++ {
		var options minio.GetObjectOptions
		if err := options.SetRange(offset, end-1); err != nil {
			return err
		}
		to := io.NewOffsetWriter(file, offset)
		err := b.get(ctx, name, options, to)
		written, _ := to.Seek(0, io.SeekCurrent)
		if offset += written; !errors.Is(err, ErrBucket) || written == 0 || attempt == attempts {
			return err
		}
	}
}

// Object describes an object.
type Object struct {
	Size   int64
	Stored time.Time
}

// Stat describes one object.
func (b *Bucket) Stat(ctx context.Context, name string) (object Object, err error) {
	err = b.request(ctx, name, func(ctx context.Context, _ *watchdog) error {
		info, err := b.client.StatObject(ctx, b.name, b.prefix+name, minio.StatObjectOptions{})
		object = Object{info.Size, info.LastModified}
		return err
	})
	return object, err
}

// List gives the objects below a directory, by the rest of their names. The empty
// directory is the top.
func (b *Bucket) List(ctx context.Context, dir string) (map[string]Object, error) {
	objects, prefix := map[string]Object{}, b.prefix+strings.TrimPrefix(dir+"/", "/")
	return objects, b.request(ctx, dir, func(ctx context.Context, w *watchdog) error {
		for info := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
			if info.Err != nil {
				return info.Err
			}
			w.feed()
			if !strings.HasSuffix(info.Key, "/") {
				objects[strings.TrimPrefix(info.Key, prefix)] = Object{info.Size, info.LastModified}
			}
		}
		// A listing that is cancelled just ends, and must not pass for a whole one.
		return ctx.Err()
	})
}

// Delete removes an object, if it is there.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	err := b.request(ctx, name, func(ctx context.Context, _ *watchdog) error {
		return b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Not every server answers as Amazon's does, with a success.
	}
	return err
}
