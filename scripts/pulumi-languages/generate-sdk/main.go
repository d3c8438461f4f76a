// Command generate-sdk writes the Python and Go SDKs of a Pulumi schema with Pulumi's own generators.
// It stands in for "pulumi package gen-sdk", which needs the language hosts that the sandbox's Pulumi comes without.
//
// Usage: generate-sdk FOLDER < schema.json
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	gogen "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

const tool = "generate-sdk"

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func write(folder string, files map[string][]byte) {
	for name, content := range files {
		path := filepath.Join(folder, name)
		must(os.MkdirAll(filepath.Dir(path), 0o755))
		must(os.WriteFile(path, content, 0o644))
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate-sdk FOLDER < schema.json")
	}
	var spec schema.PackageSpec
	must(json.NewDecoder(os.Stdin).Decode(&spec))
	// Binding also validates the schema against Pulumi's metaschema. A warning counts as an error.
	pkg, diagnostics, err := schema.BindSpec(spec, nil, schema.ValidationOptions{})
	must(err)
	if len(diagnostics) > 0 {
		log.Fatal(diagnostics)
	}

	files, err := python.GeneratePackage(tool, pkg, nil, nil)
	must(err)
	write(filepath.Join(os.Args[1], "python"), files)

	files, err = gogen.GeneratePackage(tool, pkg, nil)
	must(err)
	write(filepath.Join(os.Args[1], "go"), files)
}
