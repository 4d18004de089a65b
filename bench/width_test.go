package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"hutch/test/harness"
)

const usualBackupMiB = 20

// BenchmarkBackup is a job like those of width/, on a server of its own, since
// a backup takes in whatever other rows have left. Each size has one round, because
// every backup also holds the base image, which takes seconds.
func BenchmarkBackup(b *testing.B) {
	wanted, err := regexp.Compile("(?i)" + os.Getenv("ROWS"))
	if err != nil {
		b.Fatal(err)
	}
	name := func(verb string) string {
		return fmt.Sprintf("width: %s a paused sandbox of %d MiB, hutch", verb, 10*usualBackupMiB)
	}
	if !wanted.MatchString(name("backup of")) && !wanted.MatchString(name("restore of")) {
		return
	}
	server := harness.Start(b, harness.Options{})
	smallBackup, smallRestore := timeBackup(b, server, usualBackupMiB)
	backup, restore := timeBackup(b, server, 10*usualBackupMiB)

	printRow("", "Unit", "One round")
	printRow("---", "---:", "---:")
	printGrowth(name("backup of"), smallBackup, backup)
	printGrowth(name("restore of"), smallRestore, restore)
}

// timeBackup checks the restore by resuming the sandbox from it.
func timeBackup(b *testing.B, server *harness.Server, mib int) (backup, restore time.Duration) {
	box := server.Create(b, nil)
	sum := box.Run(b, fmt.Sprintf("head -c %dM /dev/urandom >large; cksum large", mib))
	path := "/sandboxes/" + box.ID
	server.API(b, http.MethodPost, path+"/pause", nil).Want(http.StatusNoContent)

	timed := func(args ...string) time.Duration {
		began := time.Now()
		server.Output(b, "hutch", args...)
		return time.Since(began)
	}
	dir := b.TempDir()
	archive, restored := filepath.Join(dir, "backup.tar.zst"), filepath.Join(dir, "restored")
	backup = timed("backup", archive)
	restore = timed("restore", "--data-dir", restored, archive)
	server.API(b, http.MethodDelete, path, nil).Want(http.StatusNoContent)

	second := harness.Start(b, harness.Options{Args: []string{"--pool-size=0"}, DataDir: restored})
	resumed := *box
	resumed.Server = second.WithKey(server.Key)
	resumed.Server.API(b, http.MethodPost, path+"/connect", harness.Object{"timeout": 600}).Want(http.StatusCreated)
	if got := resumed.Run(b, "cksum large"); got != sum {
		b.Fatalf("the restored file has the checksum %q, not %q", got, sum)
	}
	resumed.Server.API(b, http.MethodDelete, path, nil).Want(http.StatusNoContent)
	second.Stop(b)
	return backup, restore
}

func printGrowth(name string, small, large time.Duration) {
	printRow(name, "ms", strconv.FormatInt(large.Milliseconds(), 10))
	printRow("  over the time of a tenth of that", "times", fmt.Sprintf("%.2f", large.Seconds()/small.Seconds()))
}

// printRow gives the first columns of run.js's table.
func printRow(name, unit, figure string) {
	fmt.Printf("| %-64s | %9s | %9s |\n", name, unit, figure)
}
