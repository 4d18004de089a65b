package cluster

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"hutch/internal/blob"
	"hutch/test/harness"
)

const (
	s3Port               = "8333"
	accessKey, secretKey = "tests", "not-a-secret"
)

func bucketURL(prefix string) string {
	return "s3://hutch/" + prefix + "?region=us-east-1&endpoint=http://" + services + ":" + s3Port
}

func openBucket(t *testing.T, prefix string) *blob.Bucket {
	t.Helper()
	bucket, err := blob.OpenBucket(bucketURL(prefix), time.Minute)
	must(t, err)
	return bucket
}

func weed(ctx context.Context, args ...string) *exec.Cmd {
	program, err := exec.LookPath("weed")
	if err != nil {
		program = harness.Path(".cache", "tools", "weed")
	}
	// Its parts meet at fixed paths in /tmp, which any other SeaweedFS on this machine has too.
	const inOwnTmp = `program=$(realpath "$0") && mount --bind . /tmp && cd /tmp && exec "$program" "$@"`
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", inOwnTmp, program}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// startSeaweed returns once its bucket takes objects. Servers inherit its credentials.
func startSeaweed(t *testing.T) {
	makeBridge(t)
	must(t, os.Setenv("AWS_ACCESS_KEY_ID", accessKey))
	must(t, os.Setenv("AWS_SECRET_ACCESS_KEY", secretKey))
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	server := weed(context.Background(), "-logtostderr", "server", "-ip="+services, "-dir=.", "-master.peers=none", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=4096", "-volume.max=64", "-filer.localSocket=filer.sock",
		"-s3", "-s3.port="+s3Port, "-s3.port.iceberg=0", "-s3.localSocket=s3.sock")
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		if _ = server.Wait(); t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("SeaweedFS's log ends:\n%s", text[max(0, len(text)-2000):])
		}
	})
	client, err := minio.New(services+":"+s3Port, &minio.Options{Creds: credentials.NewEnvAWS(), Region: "us-east-1", MaxRetries: 1})
	must(t, err)
	harness.Eventually(t, func() error {
		_ = client.MakeBucket(t.Context(), "hutch", minio.MakeBucketOptions{}) // An earlier try may have made it.
		return openBucket(t, "probe").Write(t.Context(), "probe", []byte("x"))
	})
}

// setFull does to the bucket what SeaweedFS does to one that is past its quota.
func setFull(t *testing.T, full bool) {
	t.Helper()
	cmd := weed(t.Context(), "shell", "-master="+services+":9333", "-filer="+services+":8888")
	cmd.Dir = t.TempDir()
	cmd.Stdin = strings.NewReader("fs.configure -locationPrefix=/buckets/hutch/ -apply " + map[bool]string{true: "-readOnly", false: "-delete"}[full] + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("weed shell: %v\n%s", err, out)
	}
	harness.Eventually(t, func() error {
		return holds((openBucket(t, "probe").Write(t.Context(), "probe", []byte("x")) != nil) == full, "the bucket has not changed")
	})
}
