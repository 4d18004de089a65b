package engine

import (
	"slices"
	"testing"
)

func TestCPULevels(t *testing.T) {
	find := func(vendor, first string, flags ...string) CPULevels {
		t.Helper()
		levels, err := levelsOf("amd64", vendor, slices.Concat(levelV3, flags), first)
		if err != nil {
			t.Fatal(err)
		}
		return levels
	}
	plain := find("a", HostLevel, "avx512f")
	own := plain.Names[0]
	if len(plain.Names) != 1 || plain.CPU(own).Hide {
		t.Errorf("a processor that cannot hide features has the levels %+v", plain)
	}
	if patched := find("a", HostLevel, "avx512f", "md_clear"); patched.Names[0] != own || slices.Contains(patched.CPU(own).Features, "md_clear") {
		t.Errorf("new microcode changed the level to %+v", patched)
	}
	if find("b", HostLevel, "avx512f").Names[0] == own || find("a", HostLevel).Names[0] == own {
		t.Error("unlike processors have the same level")
	}
	masked := find("a", "x86-64-v3", "avx512f", "cpuid_fault")
	if cpu := masked.CPU(masked.Names[0]); !cpu.Hide || slices.Contains(cpu.Features, "avx512f") || !slices.Contains(masked.Names, own) {
		t.Errorf("with a named level: %+v", masked)
	}
	if find("a", "x86-64-v3").CPU("x86-64-v3").Hide {
		t.Error("CPUID is trapped with nothing to hide")
	}
	if _, err := levelsOf("amd64", "a", levelV2, "x86-64-v3"); err == nil {
		t.Error("a processor got a level that it lacks")
	}
}
