/** Keeps HorizontalPodAutoscalers from taking a second replica away again. */
import type { Workload } from "../../rollout/model/cluster.ts";
import { disowning, edit } from "../edit.ts";
import type { Api } from "../http/api.ts";
import { pathOf } from "../http/paths.ts";
import type { RawAutoscaler } from "../wire.ts";
import type { HeldAutoscaler } from "./record.ts";

export const SURGED_REPLICAS = 2;

const BOUNDS = ["minReplicas", "maxReplicas"] as const;

/** Those that would let the Deployment go back to one replica, with their present bounds. */
export async function autoscalersToHold(api: Api, { namespace, name }: Workload): Promise<HeldAutoscaler[]> {
  const toHold = ({ metadata, spec }: RawAutoscaler): HeldAutoscaler | undefined => {
    if (spec.scaleTargetRef.kind !== "Deployment" || spec.scaleTargetRef.name !== name) return undefined;
    const { minReplicas = 1, maxReplicas } = spec;
    if (minReplicas >= SURGED_REPLICAS) return undefined;
    return {
      name: metadata.name,
      uid: metadata.uid,
      minReplicas,
      ...(maxReplicas < SURGED_REPLICAS && { maxReplicas }),
    };
  };
  return (await api.list(pathOf("horizontalpodautoscalers", { namespace }), toHold)).items;
}

export async function hold(api: Api, namespace: string, held: HeldAutoscaler): Promise<void> {
  const path = pathOf("horizontalpodautoscalers", { namespace, name: held.name });
  await edit(api, path, await api.get<RawAutoscaler>(path), (current) =>
    moveBounds(current, held, (original) => [original, SURGED_REPLICAS]),
  );
}

export async function letGo(api: Api, namespace: string, held: HeldAutoscaler): Promise<void> {
  const path = pathOf("horizontalpodautoscalers", { namespace, name: held.name });
  const restored = await edit(api, path, await api.get<RawAutoscaler>(path), (current) =>
    moveBounds(current, held, (original) => [SURGED_REPLICAS, original]),
  );
  await edit(api, path, restored, (current) => {
    const metadata = disowning(current);
    return metadata && { metadata };
  });
}

/** Moves each recorded bound that still has the value expected of it. Any other value is the owner's. */
function moveBounds(
  { metadata, spec }: RawAutoscaler,
  held: HeldAutoscaler,
  move: (original: number) => [from: number, to: number],
): { spec: object } | undefined {
  if (metadata.uid !== held.uid) return undefined;
  const moved = BOUNDS.flatMap((bound) => {
    const original = held[bound];
    if (original === undefined) return [];
    const [from, to] = move(original);
    return spec[bound] === from ? [[bound, to] as const] : [];
  });
  return moved.length > 0 ? { spec: Object.fromEntries(moved) } : undefined;
}
