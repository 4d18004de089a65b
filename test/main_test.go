// Package test holds the end-to-end tests, which drive real servers and sandboxes.
package test

import (
	"testing"

	"hutch/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestSDK(t *testing.T) { harness.RunSDKSuites(t, harness.Shared) }
