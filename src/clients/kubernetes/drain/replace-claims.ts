/** Gives a Pending pod empty claims in place of those whose volumes go with their node. */
import { z } from "zod";
import { transientError } from "../../../lib/errors.ts";
import type { Pod, Volume } from "../../../engine/model/cluster.ts";
import { parseStored } from "../../../lib/versioned-json.ts";
import { patchWithRetry } from "../patch.ts";
import type { KubeClient } from "../http/client.ts";
import { ignoring, isConflict } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import type { RawClaim, RawPod } from "../api-types.ts";
import { claimObject, deleteByUid, podObject } from "../objects.ts";

/**
 * The claims are saved on the Pending pod, so that a run that is killed after deleting a claim can still recreate it.
 * This is a stored format.
 */
export const SAVED_CLAIMS_ANNOTATION = "node-rollout/claims";

const DELETION_WAITS_MS = [0, 100, 400, 1500, 3000];
/**
 * The volume binder and the scheduler write these annotations about a claim's present volume, so a copy must not have
 * them.
 */
const BINDING_ANNOTATION = /^(pv|volume|volume\.beta)\.kubernetes\.io\/(?!storage-class$)/;

const record = z.object({
  version: z.literal(1),
  claims: z.array(z.object({ name: z.string(), uid: z.string(), copy: z.looseObject({}).optional() })),
});

type SavedClaim = z.output<typeof record>["claims"][number];

const savedClaimsOf = ({ metadata }: RawPod): SavedClaim[] =>
  parseStored(record, metadata.annotations?.[SAVED_CLAIMS_ANNOTATION])?.claims ?? [];

/**
 * A StatefulSet recreates the claims that are named after its pod, and an operator recreates those that it controls.
 */
const isRecreatedByController = ({ metadata }: RawClaim, pod: Pod): boolean =>
  (pod.owner?.kind === "StatefulSet" && metadata.name.endsWith(`-${pod.name}`)) ||
  (metadata.ownerReferences?.some(({ controller }) => controller) ?? false);

function copyOf({ metadata: { name, labels, annotations = {}, ownerReferences }, spec }: RawClaim): SavedClaim["copy"] {
  const own = Object.fromEntries(Object.entries(annotations).filter(([key]) => !BINDING_ANNOTATION.test(key)));
  return { metadata: { name, labels, annotations: own, ownerReferences }, spec: { ...spec, volumeName: undefined } };
}

async function readClaim(api: KubeClient, pod: Pod, { claim, claimUid }: Volume): Promise<SavedClaim[]> {
  if (!claim) return [];
  const name = claim.slice(claim.indexOf("/") + 1);
  const found = await claimObject(api, { namespace: pod.namespace, name }).read();
  // A claim with another UID is already the replacement, which the watch has not delivered yet.
  if (!found || found.metadata.uid !== claimUid) return [];
  return [{ name, uid: found.metadata.uid, copy: isRecreatedByController(found, pod) ? undefined : copyOf(found) }];
}

async function replace(api: KubeClient, namespace: string, { name, uid, copy }: SavedClaim): Promise<void> {
  const claim = claimObject(api, { namespace, name });
  await deleteByUid(claim, uid);
  for (const waitMs of DELETION_WAITS_MS) {
    await api.sleep(waitMs);
    if ((await claim.read())?.metadata.uid === uid) continue;
    // The copy is sent by path, because the generated classes would drop the fields that they do not know.
    const collection = pathOf("persistentvolumeclaims", { namespace });
    if (copy) await api.send({ method: "POST", path: collection, body: copy }).catch(ignoring(isConflict));
    return;
  }
  throw transientError(
    "LocalData",
    `Claim ${namespace}/${name} is still being deleted. Check its finalizers, and the pods that mount it.`,
  );
}

/** The pod is deleted last, so that its controller makes it again together with any claim that it lacks. */
export async function replaceClaims(api: KubeClient, pod: Pod, volumes: readonly Volume[]): Promise<void> {
  const object = podObject(api, pod);
  const isWaiting = (current: RawPod): boolean => current.metadata.uid === pod.uid && !current.spec?.nodeName;
  const claims = (await Promise.all(volumes.map((volume) => readClaim(api, pod, volume)))).flat();
  const annotated = await patchWithRetry(object, await object.read(), (current) => {
    if (!isWaiting(current) || claims.length === 0 || savedClaimsOf(current).length > 0) return undefined;
    return { metadata: { annotations: { [SAVED_CLAIMS_ANNOTATION]: JSON.stringify({ version: 1, claims }) } } };
  });
  const saved = annotated && isWaiting(annotated) ? savedClaimsOf(annotated) : [];
  if (saved.length === 0) return;
  for (const claim of saved) await replace(api, pod.namespace, claim);
  await deleteByUid(object, pod.uid);
}
