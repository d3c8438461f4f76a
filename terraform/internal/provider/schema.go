package provider

import (
	_ "embed"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// "npm run generate" writes this file.
//
//go:embed schema.json
var schemaJSON []byte

// A release is what the provider and the package must agree on. The digest tells two checkouts of one version apart.
type release struct {
	Version string
	Digest  string
}

type attribute struct {
	Name, Type, Description       string
	Required, Computed, Sensitive bool
}

var generated = func() (parsed struct {
	Release              release
	Description          string
	Attributes, Timeouts []attribute
}) {
	if err := json.Unmarshal(schemaJSON, &parsed); err != nil {
		panic(err)
	}
	return parsed
}()

func (a attribute) schema() schema.Attribute {
	optional := !a.Required && !a.Computed
	switch a.Type {
	case "string":
		return schema.StringAttribute{MarkdownDescription: a.Description,
			Required: a.Required, Optional: optional, Computed: a.Computed, Sensitive: a.Sensitive}
	case "number":
		return schema.NumberAttribute{MarkdownDescription: a.Description,
			Required: a.Required, Optional: optional, Computed: a.Computed, Sensitive: a.Sensitive}
	case "list(string)":
		return schema.ListAttribute{MarkdownDescription: a.Description, ElementType: types.StringType,
			Required: a.Required, Optional: optional, Computed: a.Computed, Sensitive: a.Sensitive}
	case "map(string)":
		return schema.MapAttribute{MarkdownDescription: a.Description, ElementType: types.StringType,
			Required: a.Required, Optional: optional, Computed: a.Computed, Sensitive: a.Sensitive}
	default:
		return schema.DynamicAttribute{MarkdownDescription: a.Description,
			Required: a.Required, Optional: optional, Computed: a.Computed, Sensitive: a.Sensitive}
	}
}

func byName(attributes []attribute) map[string]schema.Attribute {
	result := map[string]schema.Attribute{}
	for _, a := range attributes {
		result[a.Name] = a.schema()
	}
	return result
}

func poolSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: generated.Description,
		Attributes:          byName(generated.Attributes),
		Blocks:              map[string]schema.Block{"timeouts": schema.SingleNestedBlock{Attributes: byName(generated.Timeouts)}},
	}
}
