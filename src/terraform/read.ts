/** Refreshes a resource. */
import { RolloutError } from "../lib/errors.ts";
import { type PoolInspection, scopeOf } from "../service/index.ts";
import { warning } from "./diagnostics.ts";
import { textOf } from "./inputs.ts";
import type { Attributes, Call, Result } from "./protocol.ts";
import { type Context, groupsOf, inspectState, outputsOf, requestOfState } from "./state.ts";

function attributesOf({ journal, nodes, upToDate, drift }: PoolInspection, prior: Attributes): Attributes {
  if (prior.status === "held" && !upToDate) return { ...outputsOf("held", journal, nodes), held: prior.held };
  if (drift.length > 0 && !journal?.operation) return outputsOf("drifted", journal, nodes);
  return outputsOf(upToDate ? "settled" : "unfinished", journal, nodes);
}

async function refresh(context: Context, call: Call, prior: Attributes, name: string): Promise<Result> {
  const live = await inspectState(context, call, prior);
  if (!live) {
    const message = "Its cluster was deleted, so the pool leaves the state.";
    call.report(warning(`Pool ${name} is gone`, { reason: "ClusterNotFound", message }));
    return { gone: true };
  }
  if (live.journal?.owner.id !== prior.id) return { attributes: { status: "drifted" } };
  const drift = [...live.drift, live.imageDrift ?? [], live.nodesDown ?? []].flat().join("\n");
  if (drift) call.report(warning(`Pool ${name} has drifted`, { reason: "DriftDetected", message: drift }));
  if (live.agentWarnings?.length)
    call.report(warning(`The agent of pool ${name} needs attention`, { message: live.agentWarnings.join("\n") }));
  const seenIn = scopeOf(await context.pools.logIn(requestOfState(context, prior)));
  return { attributes: attributesOf(live, prior), private: { seenIn, groups: groupsOf(live.journal) } };
}

export async function read(context: Context, call: Call): Promise<Result> {
  const { prior = {} } = call;
  const name = textOf(prior.name) ?? "";
  // An import cannot know all the arguments that a read needs.
  if (prior.status === "imported") return {};
  try {
    return await refresh(context, call, prior, name);
  } catch (error) {
    // A refresh has only the stored credentials. An error would block the very plan that brings new ones.
    if (!(error instanceof RolloutError) || error.reason === "ClusterMismatch") throw error;
    call.report(warning(`Pool ${name} was not refreshed`, error));
    return {};
  }
}
