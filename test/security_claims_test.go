package test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"hutch/test/harness"
)

func TestEverySecurityClaimNamesATest(t *testing.T) {
	declared, err := exec.Command("grep", "-rhoE", "--include=*_test.go", `^func (Test|Fuzz)\w+\(`, harness.Path("cmd"), harness.Path("internal"), harness.Path("test")).Output()
	noError(t, err)
	name := regexp.MustCompile("`((?:Test|Fuzz)\\w+)`")
	for block := range strings.SplitSeq(manualProse(t, "docs/security.md"), "\n\n") {
		if rows, isClaims := strings.CutPrefix(block, "| Claim | Test |\n|---|---|\n"); isClaims {
			for row := range strings.Lines(rows) {
				if !name.MatchString(row) {
					t.Errorf("this claim has no test: %s", row)
				}
			}
		}
		for _, named := range name.FindAllStringSubmatch(block, -1) {
			if !strings.Contains(string(declared), "func "+named[1]+"(") {
				t.Errorf("there is no %s", named[1])
			}
		}
	}
}
