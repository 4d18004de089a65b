package main

import (
	"strings"
	"testing"
)

func FuzzParseMount(f *testing.F) {
	for text, valid := range map[string]bool{
		"data:/d": true, "data:/a b": true,
		"data": false, "data:": false, ":/d": false, "data:/d:ro": false, "./here:/d": false, ".:/d": false, "data:/\xff": false,
	} {
		if _, err := parseMount(text); (err == nil) != valid {
			f.Errorf("%q gave %v", text, err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mount, err := parseMount(text)
		if err == nil && (mount.Name+":"+mount.Path != text || strings.Count(text, ":") != 1) {
			t.Errorf("%q gave %+v", text, mount)
		}
	})
}
