// This is examples/python in Go. It runs through the Automation API, whose inline programs need no language host.
//
// Usage: PROGRAM STACK, in the folder of the stack.
package main

import (
	"context"
	"log"
	"os"

	"example.com/pulumi-node-rollout/sdk/go/noderollout"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"
)

func program(ctx *pulumi.Context) error {
	workers, err := noderollout.NewNodePool(ctx, "workers", &noderollout.NodePoolArgs{
		Cluster: pulumi.String(config.Require(ctx, "cluster")),
		Adopt:   pulumi.String("default-worker"),
		Image:   pulumi.String(config.Require(ctx, "image")),
		Flavor:  pulumi.String("m1.large"),
		Size:    pulumi.Float64(config.RequireFloat64(ctx, "size")),
		Rollout: &noderollout.RolloutArgs{MaxSurge: pulumi.Any("50%"), Soak: pulumi.String(config.Require(ctx, "soak"))},
	})
	if err != nil {
		return err
	}
	ctx.Export("nodes", workers.Nodes)
	ctx.Export("nodesAdded", workers.LastRollout.NodesAdded())
	return nil
}

func main() {
	ctx := context.Background()
	stack, err := auto.SelectStackInlineSource(ctx, os.Args[1], "nodes", program, auto.WorkDir("."))
	if err == nil {
		_, err = stack.Up(ctx, optup.ProgressStreams(os.Stdout))
	}
	if err != nil {
		log.Fatal(err)
	}
}
