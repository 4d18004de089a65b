package test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hutch/test/harness"
)

const formType = "multipart/form-data; boundary=b"

func formPart(field, filename string) string {
	return fmt.Sprintf("--b\r\nContent-Disposition: form-data; name=%q; filename=%q\r\n\r\n", field, filename)
}

func gzipped(content string) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return packed.Bytes()
}

// gzipBomb unpacks to the prefix and then spaces.
func gzipBomb(prefix string, mebibytes int) []byte {
	return append(gzipped(prefix), bytes.Repeat(gzipped(strings.Repeat(" ", 1<<20)), mebibytes)...)
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// wantOnlyOld checks that a failed upload of directory/file has left no trace.
func wantOnlyOld(t *testing.T, box *harness.Sandbox, directory string) {
	t.Helper()
	wantFile(t, box, directory+"/file", "old")
	harness.Eventually(t, func() error {
		if names := box.Run(t, "ls -A "+directory); names != "file\n" {
			return fmt.Errorf("%s holds %q", directory, names)
		}
		return nil
	})
}

func checkBadUploads(t *testing.T, box *harness.Sandbox) {
	putFile(t, box, "bad/file", "old")
	long := strings.Repeat("x", 600_000)
	packed := gzipped(long)
	for _, c := range []struct{ query, media, encoding, body, want string }{
		{"path=bad/file", "text/plain", "", "x", "Content-Type"},
		{"path=bad/file", "multipart/form-data", "", "x", "boundary"},
		{"path=bad/file", octetStream, "br", "x", "Content-Encoding"},
		{"path=bad/file", octetStream, "gzip", "this is no archive", "invalid header"},
		{"path=bad/file", octetStream, "gzip", string(packed[:len(packed)-4]), "incomplete"},
		{"path=bad/file", octetStream, "gzip", string(packed[:len(packed)-8]) + "12345678", "checksum"},
		{"path=bad/file%zz", octetStream, "", "x", "query"},
		{"path=bad/file%00", octetStream, "", "x", "NUL"},
		{"path=bad/" + strings.Repeat("n", 256), octetStream, "", "x", "too long"},
		{"path=bad", octetStream, "", strings.Repeat(long, 50), "is a directory"},
		{"", octetStream, "", "x", "names no file"},
		{"", formType, "", formPart("file", "") + "x\r\n--b--", "names no file"},
		{"", formType, "", formPart("other", "bad/file") + "x\r\n--b--", "no part named"},
		{"", formType, "", formPart("file", "bad/file") + "x", "incomplete"},
		{"", formType, "", formPart("file", "bad/file") + long, "incomplete"},
	} {
		wantReply(t, box.Envd(t, "POST", "/files?"+c.query, c.body, "Content-Type", c.media, "Content-Encoding", c.encoding), http.StatusBadRequest, c.want)
	}
	wantOnlyOld(t, box, "bad")

	box.Envd(t, "POST", "/files", gzipped(formPart("other", "bad/skipped")+"x\r\n"+formPart("file", `bad/"\`)+"good\r\n--b--"),
		"Content-Type", formType, "Content-Encoding", "gzip").Want(http.StatusOK)
	wantFile(t, box, "bad/%22%5C", "good")
}

func checkAbandonedUpload(t *testing.T, box *harness.Sandbox) {
	putFile(t, box, "abandoned/file", "old")
	body, sender := io.Pipe()
	ctx, abandon := context.WithCancel(t.Context())
	defer abandon()
	request := box.Request(t, "PUT", "/v1/files?path=abandoned/file", body).WithContext(ctx)
	go func() { _, _ = box.Server.HTTP.Do(request) }()
	if _, err := io.Copy(sender, noise(pastBuffers/4)); err != nil {
		t.Fatal(err)
	}
	wantFile(t, box, "abandoned/file", "old")
	abandon()
	_ = sender.CloseWithError(ctx.Err())
	wantOnlyOld(t, box, "abandoned")
}

func checkDefaultLimits(t *testing.T, box *harness.Sandbox) {
	request := func(size int) string {
		const message = `{"path": "limit"}`
		return message + strings.Repeat(" ", size-len(message))
	}
	for _, reply := range []harness.Response{
		box.Envd(t, "POST", envdFiles+"MakeDir", request(4<<20+1)),
		box.Envd(t, "POST", envdFiles+"MakeDir", gzipBomb(request(100), 2048), "Content-Encoding", "gzip"),
	} {
		wantReply(t, reply, http.StatusTooManyRequests, "resource_exhausted")
	}
	box.Envd(t, "POST", envdFiles+"MakeDir", request(4<<20)).Want(http.StatusOK)

	// The refusal comes before any of the body.
	for route, want := range map[string]int{
		"PUT /v1/files?path=huge": http.StatusRequestEntityTooLarge, "POST " + envdFiles + "Stat": http.StatusTooManyRequests,
	} {
		method, path, _ := strings.Cut(route, " ")
		body, sender := io.Pipe()
		defer sender.Close()
		request := box.Request(t, method, path, body, "Expect", "100-continue")
		request.ContentLength = 1<<30 + 1
		reply, err := box.Server.HTTP.Do(request)
		noError(t, err)
		defer reply.Body.Close()
		if text, _ := io.ReadAll(reply.Body); reply.StatusCode != want || !bytes.Contains(text, []byte("larger than the limit")) {
			t.Fatalf("%s gave %s: %s", route, reply.Status, text)
		}
	}
}

func TestFileLimits(t *testing.T) {
	t.Parallel()
	const limit = 96 << 20
	server := harness.Start(t, harness.Options{Args: []string{"--max-upload-mib=96", "--max-sandbox-requests=4"}})
	box := server.Create(t, nil)
	t.Run("flat memory", func(t *testing.T) { checkFlatMemory(t, box, limit) })
	t.Run("upload", func(t *testing.T) { checkUploadLimit(t, box, limit) })

	t.Run("full disk", func(t *testing.T) {
		putFile(t, box, "full/file", "old")
		box.Run(t, "echo -n old >linked; ln linked again; fallocate -l $(($(df -B1 --output=avail . | tail -1) - 1500000)) filler")
		for _, path := range []string{"full/file", "full/new", "linked"} {
			wantReply(t, box.Envd(t, "PUT", "/v1/files?path="+path, noise(2<<20)), http.StatusInsufficientStorage, "no space left")
		}
		box.Exec(t, "cat /dev/zero >>filler")
		for _, path := range []string{"full/file", "full/new"} {
			wantReply(t, box.Envd(t, "POST", "/files?path="+path, "new", "Content-Type", octetStream), http.StatusInsufficientStorage, "no space left")
		}
		server.API(t, "POST", "/sandboxes/"+box.ID+"/pause", harness.Object{"memory": false}).Want(http.StatusNoContent)
		server.API(t, "POST", "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600}).Want(http.StatusCreated)
		wantOnlyOld(t, box, "full")
		wantFile(t, box, "again", "old")
		box.Envd(t, "POST", envdFiles+"Remove", `{"path": "filler"}`).Want(http.StatusOK)
		putFile(t, box, "full/file", noise(2<<20))
	})

	t.Run("open requests", func(t *testing.T) {
		box := server.Create(t, nil)
		for range 4 {
			openStream(t, box, nativeFiles+"Watch", "{}")()
		}
		wantReply(t, box.Envd(t, "GET", "/envs", nil), http.StatusTooManyRequests, "4 requests")
	})

	t.Run("wrong signatures", func(t *testing.T) {
		const wrong = "/files?path=a&signature=v1_wrong"
		server.API(t, "GET", wrong, nil).Want(http.StatusUnauthorized)
		harness.Eventually(t, func() error {
			var limited atomic.Bool
			var callers sync.WaitGroup
			for range 100 {
				callers.Go(func() {
					if reply, err := server.HTTP.Get(server.URL + wrong); err == nil {
						limited.CompareAndSwap(false, reply.StatusCode == http.StatusTooManyRequests)
						reply.Body.Close()
					}
				})
			}
			if callers.Wait(); !limited.Load() {
				return errors.New("no miss was refused with 429")
			}
			return nil
		})
	})
}

func checkUploadLimit(t *testing.T, box *harness.Sandbox, limit int64) {
	putFile(t, box, "large/file", "old")
	refused := func(what string, body any, media, encoding string) {
		t.Helper()
		start := time.Now()
		wantReply(t, box.Envd(t, "POST", "/files?path=large/file", body, "Content-Type", media, "Content-Encoding", encoding), http.StatusRequestEntityTooLarge, " bytes")
		t.Logf("%s was refused in %v", what, time.Since(start))
	}
	refused("one byte too many", noise(limit+1), octetStream, "")
	refused("a bomb", gzipBomb("", 8192), octetStream, "gzip")
	refused("a bomb in a form", gzipBomb(formPart("file", "a"), 8192), formType, "gzip")
	refused("a bomb in a skipped part", gzipBomb(formPart("other", "a"), 8192), formType, "gzip")
	wantOnlyOld(t, box, "large")
}

// checkFlatMemory uploads a file, and downloads three times as much.
func checkFlatMemory(t *testing.T, box *harness.Sandbox, size int64) {
	const allowedGrowth = 48 << 10 // KiB
	resident := func() [2]int {
		server, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", box.Server.Pid()))
		agent := box.Envd(t, "GET", "/v1/files?user=root&path=/proc/1/status", nil).Want(http.StatusOK).Body
		var kib [2]int
		for i, status := range [][]byte{server, agent} {
			kib[i], _ = strconv.Atoi(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1]))
		}
		return kib
	}
	before := resident()
	peak := before
	sample := func() {
		now := resident()
		peak = [2]int{max(peak[0], now[0]), max(peak[1], now[1])}
	}
	// pump samples 32 times in the course of a transfer.
	pump := func(to io.Writer, from io.Reader, size int64) {
		for range 32 {
			if _, err := io.CopyN(to, from, size/32); err != nil {
				t.Fatal(err)
			}
			sample()
		}
	}

	body, sender := io.Pipe()
	defer sender.Close()
	request := box.Request(t, "PUT", "/v1/files?path=flat/part", body)
	var uploading sync.WaitGroup
	uploading.Go(func() {
		if reply, err := box.Server.HTTP.Do(request); err == nil {
			reply.Body.Close()
		}
	})
	pump(sender, noise(size), size)
	sender.Close()
	uploading.Wait()
	box.Envd(t, "POST", "/files/compose", `{"source_paths": ["flat/part", "flat/part", "flat/part"], "destination": "flat/whole"}`).Want(http.StatusOK)

	want, got := crc32.NewIEEE(), crc32.NewIEEE()
	_, _ = io.Copy(want, io.MultiReader(noise(size), noise(size), noise(size)))
	pump(got, openReply(t, box, "GET", "/files?path=flat/whole", nil, "Accept-Encoding", "identity").Body, 3*size)
	if got.Sum32() != want.Sum32() {
		t.Error("the download differs from the upload")
	}
	box.Run(t, "rm -r flat")
	for i, who := range []string{"server", "agent"} {
		t.Logf("the %s went from %d KiB to at most %d KiB", who, before[i], peak[i])
		if peak[i]-before[i] > allowedGrowth {
			t.Errorf("the %s grew by more than %d KiB", who, allowedGrowth)
		}
	}
}
