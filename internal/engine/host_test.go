package engine

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
)

func TestUnfitKernelIsToldWhatToDo(t *testing.T) {
	fit := map[string]string{"self/status": "Seccomp:\t0\n", "sys/kernel/yama/ptrace_scope": "1\n"}
	for _, kind := range []string{"user", "net", "pid", "mnt"} {
		fit["sys/user/max_"+kind+"_namespaces"] = "100\n"
	}
	for _, c := range []struct{ release, file, content, want string }{
		{release: "6.1.0-28-amd64"},
		{release: "5.8.0"},
		{release: "5.7.19", want: "need 5.8 or later"},
		{release: "odd", want: "need 5.8 or later"},
		{"6.8.0", "self/status", "Name:\thutch\n", "CONFIG_SECCOMP_FILTER"},
		{"6.8.0", "sys/user/max_net_namespaces", "0\n", "sysctl user.max_net_namespaces"},
		{"6.8.0", "sys/kernel/yama/ptrace_scope", "3\n", "kernel.yama.ptrace_scope"},
	} {
		proc, files := t.TempDir(), maps.Clone(fit)
		if c.file != "" {
			files[c.file] = c.content
		}
		for name, content := range files {
			path := filepath.Join(proc, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if err := checkKernel(c.release, proc); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestCgroupsAreFoundOnEachLayout(t *testing.T) {
	unified := &procfs.MountInfo{FSType: "cgroup2", Root: "/", MountPoint: "/cg"}
	v1 := func(root string, names ...string) *procfs.MountInfo {
		mount := &procfs.MountInfo{FSType: "cgroup", Root: root, MountPoint: "/cg/" + names[0], SuperOptions: map[string]string{}}
		for _, name := range names {
			mount.SuperOptions[name] = ""
		}
		return mount
	}
	hybrid := []procfs.Cgroup{
		{HierarchyID: 3, Controllers: []string{"memory"}, Path: "/box/app"},
		{HierarchyID: 2, Controllers: []string{"cpu", "cpuacct"}, Path: "/"},
		{HierarchyID: 1, Controllers: []string{"pids"}, Path: "/app"},
		{Path: "/other"},
	}
	for name, c := range map[string]struct {
		groups []procfs.Cgroup
		mounts []*procfs.MountInfo
		want   string
	}{
		"v2":              {[]procfs.Cgroup{{Path: "/system.slice/hutch.service"}}, []*procfs.MountInfo{unified}, "/cg/system.slice/hutch.service"},
		"v1 in container": {hybrid, []*procfs.MountInfo{unified, v1("/box", "memory"), v1("/", "cpu", "cpuacct"), v1("/", "pids")}, "/cg/cpu /cg/memory/app /cg/pids/app"},
		"not mounted":     {hybrid, []*procfs.MountInfo{unified, v1("/", "memory")}, "the cpu cgroup controller is not mounted"},
	} {
		tree, err := locateCgroups(c.groups, c.mounts)
		got := strings.Join(tree.server.dirs(), " ")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
