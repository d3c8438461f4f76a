package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

const privateKey = "pool"

type pool struct {
	connect func() (*client, error)
}

var (
	_ resource.ResourceWithValidateConfig = (*pool)(nil)
	_ resource.ResourceWithModifyPlan     = (*pool)(nil)
	_ resource.ResourceWithImportState    = (*pool)(nil)
)

// The framework does not export the type of a resource's private state.
type privateState interface {
	GetKey(context.Context, string) ([]byte, diag.Diagnostics)
	SetKey(context.Context, string, []byte) diag.Diagnostics
}

// call sends a request with the private state, and takes over the reply's private state and diagnostics.
func (p *pool) call(ctx context.Context, message request, private privateState, diags *diag.Diagnostics) reply {
	if private != nil {
		stored, problems := private.GetKey(ctx, privateKey)
		diags.Append(problems...)
		message.Private = stored
	}
	var result reply
	connection, err := p.connect()
	if err == nil {
		result, err = connection.call(ctx, message)
	}
	if err != nil {
		diags.AddError("The provider cannot run node-rollout", err.Error())
	}
	if result.Private != nil {
		diags.Append(private.SetKey(ctx, privateKey, result.Private)...)
	}
	for _, found := range result.Diagnostics {
		var diagnostic diag.Diagnostic = diag.NewErrorDiagnostic(found.Summary, found.Detail)
		if found.Severity == "warning" {
			diagnostic = diag.NewWarningDiagnostic(found.Summary, found.Detail)
		}
		if found.Attribute != "" {
			diagnostic = diag.WithPath(path.Root(found.Attribute), diagnostic)
		}
		diags.Append(diagnostic)
	}
	return result
}

func (*pool) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_pool"
}

func (*pool) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = poolSchema()
}

func (p *pool) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	p.call(ctx, request{Method: "validate", Planned: toJSON(req.Config.Raw)}, nil, &resp.Diagnostics)
}

func (p *pool) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	message := request{Method: "plan", Prior: toJSON(req.State.Raw), Planned: toJSON(req.Plan.Raw)}
	if result := p.call(ctx, message, resp.Private, &resp.Diagnostics); result.Attributes != nil {
		resp.Plan.Raw = withAttributes(req.Plan.Raw, result.Attributes)
	}
}

func (p *pool) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	message := request{Method: "apply", Planned: toJSON(req.Plan.Raw)}
	if result := p.call(ctx, message, resp.Private, &resp.Diagnostics); result.Attributes != nil {
		resp.State.Raw = withAttributes(req.Plan.Raw, result.Attributes)
	}
}

func (p *pool) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	message := request{Method: "apply", Prior: toJSON(req.State.Raw), Planned: toJSON(req.Plan.Raw)}
	if result := p.call(ctx, message, resp.Private, &resp.Diagnostics); result.Attributes != nil {
		resp.State.Raw = withAttributes(req.Plan.Raw, result.Attributes)
	}
}

func (p *pool) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	result := p.call(ctx, request{Method: "read", Prior: toJSON(req.State.Raw)}, resp.Private, &resp.Diagnostics)
	if result.Gone {
		resp.State.RemoveResource(ctx)
	} else if result.Attributes != nil {
		resp.State.Raw = withAttributes(req.State.Raw, result.Attributes)
	}
}

func (p *pool) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	p.call(ctx, request{Method: "delete", Prior: toJSON(req.State.Raw)}, resp.Private, &resp.Diagnostics)
}

func (p *pool) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	message := request{Method: "import", ImportID: req.ID}
	if result := p.call(ctx, message, resp.Private, &resp.Diagnostics); result.Attributes != nil {
		resp.State.Raw = withAttributes(resp.State.Raw, result.Attributes)
	}
}
