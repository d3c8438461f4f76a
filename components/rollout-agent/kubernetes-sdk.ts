import { createRequire } from "node:module";
import type * as kubernetes from "@pulumi/kubernetes";
import { formatProblem } from "../problems.ts";
import { userError } from "../user-error.ts";

/**
 * Loads the optional peer `@pulumi/kubernetes`. A static import would fail for every user who has not installed it,
 * and a constructor cannot wait for a dynamic one.
 */
export function loadKubernetesSdk(): typeof kubernetes {
  // A package that is linked into a program cannot see the program's node_modules, so that folder is tried as well.
  for (const from of [import.meta.url, `${process.cwd()}/`]) {
    const require = createRequire(from);
    try {
      require.resolve("@pulumi/kubernetes");
    } catch {
      continue;
    }
    return require("@pulumi/kubernetes") as typeof kubernetes;
  }
  const message = 'RolloutAgent needs @pulumi/kubernetes. Run "npm install @pulumi/kubernetes".';
  throw userError(formatProblem({ reason: "LocalEnvironmentError", message }));
}
