package blob

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

// These are the answers that a healthy S3 server never gives. The rest of Bucket
// is tested against a real one, in test/cluster.

func mockBucket(t *testing.T, answer http.HandlerFunc) *Bucket {
	t.Helper()
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	return must(OpenBucket("s3://bucket?region=test&endpoint="+server.URL, time.Minute))
}

func noSuchKey(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusNotFound)
	_, _ = w.Write([]byte(`<Error><Code>NoSuchKey</Code></Error>`))
}

func TestOnlyTheBucketItselfSaysThatAnObjectIsMissing(t *testing.T) {
	if _, err := mockBucket(t, noSuchKey).Read(t.Context(), "a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("from the bucket: %v", err)
	}
	if _, err := mockBucket(t, http.NotFound).Read(t.Context(), "a"); !errors.Is(err, ErrBucket) {
		t.Errorf("from a proxy that has lost its route: %v", err)
	}
}

func TestDeletingWhatIsGoneSucceeds(t *testing.T) {
	if err := mockBucket(t, noSuchKey).Delete(t.Context(), "a"); err != nil {
		t.Error(err)
	}
}

func TestDownloadOutlastsABrokenConnection(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789"), 10000)
	var breaks atomic.Int32
	bucket := mockBucket(t, func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		http.ServeContent(whole, r, "", time.Now(), bytes.NewReader(content))
		for name := range whole.Header() {
			w.Header().Set(name, whole.Header().Get(name))
		}
		w.WriteHeader(whole.Code)
		if breaks.Add(-1) >= 0 {
			whole.Body.Truncate(whole.Body.Len() / 2)
		}
		_, _ = w.Write(whole.Body.Bytes())
	})
	file := must(os.Create(filepath.Join(t.TempDir(), "file")))
	defer file.Close()
	breaks.Store(2)
	if err := bucket.Download(t.Context(), "a", int64(len(content)), file); err != nil || !bytes.Equal(must(os.ReadFile(file.Name())), content) {
		t.Errorf("after two breaks: %v", err)
	}
	breaks.Store(100)
	if err := bucket.Download(t.Context(), "a", int64(len(content)), file); !errors.Is(err, ErrBucket) {
		t.Errorf("when every connection breaks: %v", err)
	}
}

func TestStalledUploadEndsWithoutWaitingForItsAbort(t *testing.T) {
	const clientsWaitForAbort = time.Minute
	bucket := mockBucket(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			_, _ = w.Write([]byte(`<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>`))
			return
		}
		<-t.Context().Done()
	})
	bucket.patience = 300 * time.Millisecond
	path := filepath.Join(t.TempDir(), "large")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 17<<20)); err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	if err := bucket.Upload(t.Context(), "a", path); !errors.Is(err, ErrBucket) || time.Since(began) >= clientsWaitForAbort {
		t.Errorf("after %s: %v", time.Since(began), err)
	}
}
