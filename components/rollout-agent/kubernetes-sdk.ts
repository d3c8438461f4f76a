/** The optional peer @pulumi/kubernetes, loaded only when it is used. */
import { createRequire } from "node:module";
import type * as pulumi from "@pulumi/pulumi";
import { userError } from "../user-error.ts";

type ResourceClass = new (name: string, args: object, opts: pulumi.CustomResourceOptions) => pulumi.CustomResource;
type Sdk = Record<string, Record<string, Record<string, ResourceClass | undefined> | undefined> | undefined>;

function load(): Sdk {
  // The program's own folder comes second, for a package that is linked into it.
  for (const from of [import.meta.url, `${process.cwd()}/`]) {
    const require = createRequire(from);
    try {
      require.resolve("@pulumi/kubernetes");
    } catch {
      continue;
    }
    return require("@pulumi/kubernetes") as Sdk;
  }
  throw userError('RolloutAgent needs @pulumi/kubernetes. Run "npm install @pulumi/kubernetes".');
}

export function resourceClass(apiVersion: string, kind: string): ResourceClass {
  const [version = "", group = "core"] = apiVersion.split("/").reverse();
  const found = load()[group.replace(/\..*/, "")]?.[version]?.[kind];
  if (!found) throw userError(`This @pulumi/kubernetes has no ${apiVersion} ${kind}. Install release 4 of it.`);
  return found;
}
