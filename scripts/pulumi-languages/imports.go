//go:build tools

// The test of the generated Go SDK builds with this module's go.mod, so "go mod tidy" has to keep what it imports.
package tools

import (
	_ "github.com/blang/semver"
	_ "github.com/pulumi/pulumi/sdk/v3/go/auto"
)
