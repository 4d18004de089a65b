package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hutch/test/harness"
)

var (
	relativeLink = regexp.MustCompile(`\]\(([^):]+)\)`)
	headingLine  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

func TestManualLinks(t *testing.T) {
	for _, page := range manualPages(t) {
		for _, link := range relativeLink.FindAllStringSubmatch(manualProse(t, page), -1) {
			path, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(harness.Path(target)); err != nil {
				t.Errorf("%s links to %s, which is missing", page, target)
			} else if anchor != "" && !slices.Contains(manualAnchors(t, target), anchor) {
				t.Errorf("%s links to #%s, which %s lacks", page, anchor, target)
			}
		}
	}
}

// manualPages gives paths from the root of the repository.
func manualPages(t *testing.T) (pages []string) {
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md"} {
		paths, err := filepath.Glob(harness.Path(pattern))
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			pages = append(pages, filepath.Join(filepath.Dir(pattern), filepath.Base(path)))
		}
	}
	return pages
}

func manualPage(t *testing.T, page string) string {
	text, err := os.ReadFile(harness.Path(page))
	noError(t, err)
	return string(text)
}

func manualProse(t *testing.T, page string) string {
	return fencedBlock.ReplaceAllString(manualPage(t, page), "")
}

// manualAnchors names a page's headings as GitHub does.
func manualAnchors(t *testing.T, page string) (anchors []string) {
	for _, heading := range headingLine.FindAllStringSubmatch(manualProse(t, page), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}
