package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"time"

	"hutch/internal/blob"
	"hutch/internal/cluster"
	"hutch/internal/datadir"
)

// The roles of `hutch serve`.
const (
	roleAll     = "all"
	roleControl = "control"
	roleNode    = "node"
)

type clusterFlags struct {
	Role          string        `default:"all" enum:"all,control,node" placeholder:"ROLE" help:"all for one machine; control or node in a cluster (default: ${default})."`
	ClusterKey    string        `placeholder:"SECRET" help:"The secret from which control and nodes derive their certificates. Give it as a variable to keep it out of ps."`
	ClusterListen string        `default:":3774" placeholder:"ADDR" help:"Where the other role reaches this process, over mutual TLS (default: ${default})."`
	Bucket        string        `placeholder:"URL" help:"Holds images and saved states: s3://NAME/PREFIX?endpoint=URL&region=REGION."`
	BucketTimeout time.Duration `default:"30s" help:"Give up a request to the bucket that has not moved a MiB for this long."`

	MasterKey string        `placeholder:"HEX" help:"Control: the 64 hex digits from which all tokens derive."`
	APIKey    string        `placeholder:"KEY" help:"Control: a key that the default team is to have: e2b_ and 40 hex digits."`
	LostAfter time.Duration `default:"5m" help:"Control: give up the running sandboxes of a node that is silent for this long."`
	StopGrace time.Duration `default:"20s" help:"Control: when stopped, serve the open requests for at most this long."`

	Join         []string      `placeholder:"HOST:PORT" help:"Node: the --cluster-listen of control, or of each instance."`
	Advertise    string        `placeholder:"HOST:PORT" help:"Node: where control reaches it (default: its address on the way to --join)."`
	NodeName     string        `placeholder:"NAME" help:"Node: a name that no other has, fixed at its first start (default: the host's, with a random end)."`
	CacheMiB     uint32        `name:"cache-mib" default:"20480" help:"Node: disk space for copies of what is in the bucket."`
	CPULevel     string        `name:"cpu-level" default:"host" placeholder:"LEVEL" help:"Node: the instructions that sandboxes get: host, x86-64-v3 or x86-64-v2 (default: ${default})."`
	DrainTimeout time.Duration `default:"10m" help:"Both: when stopped, wait at most this long for the sandboxes of stopping nodes to move."`
}

var (
	nodeNamePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*(\.[a-z0-9][a-z0-9-]*)*$`)
	apiKeyPattern   = regexp.MustCompile(`^e2b_[0-9a-f]{40}$`)
)

// minLostAfter keeps one missed status from losing a node.
const minLostAfter = 10 * time.Second

func (f clusterFlags) check(databaseURL string) error {
	switch {
	case f.Role == roleAll && (f.Bucket != "" || len(f.Join) > 0 || f.ClusterKey != ""):
		return errors.New("--bucket, --join and --cluster-key need --role control or --role node")
	case f.Role == roleAll:
		return nil
	case len(f.key()) < cluster.MinKeyLength:
		return fmt.Errorf("--role %s needs a --cluster-key of at least %d characters; for one, run: openssl rand -hex 32", f.Role, cluster.MinKeyLength)
	case f.Bucket == "":
		return fmt.Errorf("--role %s needs --bucket", f.Role)
	case f.BucketTimeout <= 0:
		return errors.New("--bucket-timeout must be more than zero")
	case f.Role == roleNode:
		return f.checkNode()
	case databaseURL == "":
		return errors.New("--role control needs --database-url")
	case f.apiKey() != "" && !apiKeyPattern.MatchString(f.apiKey()):
		return errors.New("--api-key must be e2b_ and 40 hex digits; for one, run: echo e2b_$(openssl rand -hex 20)")
	case f.LostAfter < minLostAfter:
		return fmt.Errorf("--lost-after must be at least %s", minLostAfter)
	}
	_, err := f.masterKey()
	return err
}

func (f clusterFlags) checkNode() error {
	if len(f.Join) == 0 {
		return errors.New("--role node needs --join")
	}
	if f.NodeName != "" && (!nodeNamePattern.MatchString(f.NodeName) || len(f.NodeName) > 240 || f.NodeName == "local") {
		return errors.New(`--node-name must be a lower-case host name other than "local"`)
	}
	for _, address := range append([]string{f.Advertise}, f.Join...) {
		if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
			return fmt.Errorf("--join and --advertise take HOST:PORT, not %q", address)
		}
	}
	return nil
}

// Secrets that come from files often end in a newline.
func (f clusterFlags) key() string    { return strings.TrimSpace(f.ClusterKey) }
func (f clusterFlags) apiKey() string { return strings.TrimSpace(f.APIKey) }

func (f clusterFlags) masterKey() ([32]byte, error) {
	key, err := hex.DecodeString(strings.TrimSpace(f.MasterKey))
	if err != nil || len(key) != 32 {
		return [32]byte{}, errors.New("--role control needs a --master-key of 64 hex digits; for a new installation, run: openssl rand -hex 32")
	}
	return [32]byte(key), nil
}

func (f clusterFlags) openBucket() (*blob.Bucket, error) {
	bucket, err := blob.OpenBucket(f.Bucket, f.BucketTimeout)
	if err != nil {
		return nil, fmt.Errorf("--bucket: %w", err)
	}
	return bucket, nil
}

func (f clusterFlags) openDataDir(path datadir.Dir) (*datadir.Owned, error) {
	if f.Role != roleControl {
		return datadir.Open(string(path))
	}
	key, err := f.masterKey()
	if err != nil {
		return nil, err
	}
	return datadir.OpenWithKey(string(path), key)
}
