// Package provider serves the resource noderollout_pool by way of one process of the npm package.
package provider

import (
	"context"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

type rolloutProvider struct {
	// All pools share one process, and so one loop and one lock for each cluster. It starts at the first call.
	connect func() (*client, error)
}

// New returns the provider. It has no settings, because "validate" needs the package before any are known.
func New() provider.Provider {
	return &rolloutProvider{connect: sync.OnceValues(startClient)}
}

func (*rolloutProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "noderollout"
	resp.Version = generated.Release.Version
}

func (*rolloutProvider) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (*rolloutProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (*rolloutProvider) DataSources(context.Context) []func() datasource.DataSource {
	return nil
}

func (p *rolloutProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return &pool{connect: p.connect} }}
}
