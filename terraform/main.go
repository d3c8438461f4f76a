// The Terraform provider of pulumi-node-rollout. It holds no rollout logic, and passes each call to that package.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"terraform-provider-noderollout/internal/provider"
)

// A provider outlives a Terraform that is killed, and its rollout would go on with nobody to store the result.
func exitWithParent() {
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(200 * time.Millisecond)
	}
	os.Exit(1)
}

func main() {
	go exitWithParent()
	options := providerserver.ServeOpts{Address: "terraform.local/node-rollout/noderollout"}
	if err := providerserver.Serve(context.Background(), provider.New, options); err != nil {
		log.Fatal(err)
	}
}
