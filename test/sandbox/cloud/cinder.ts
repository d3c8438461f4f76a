import { ACCOUNTS } from "./accounts.ts";
import type { Compute } from "./compute.ts";
import { ok, Refusal, renderingRefusals, route, type Routes, type Service } from "./http.ts";
import type { Quota } from "./quota.ts";
import { totalGiB, type Volume } from "./volumes.ts";

const FAULT_NAMES: Record<number, string> = { 403: "forbidden", 404: "itemNotFound" };

/** The Block Storage API, as far as the volumes that Nova makes go. */
export function cinder(compute: Compute): Service {
  return (request) => {
    const links = [{ rel: "self", href: `${request.base}/v3/` }];
    const versions = [{ id: "v3.0", status: "CURRENT", version: "3.0", min_version: "3.0", links }];
    return renderingRefusals(
      ({ status, message }) => ({ [FAULT_NAMES[status] ?? "badRequest"]: { code: status, message } }),
      () =>
        route(
          { ...request, path: request.path.replace(`/v3/${ACCOUNTS.member.projectId}`, "/v3") },
          {
            "GET ": () => ({ status: 300, body: { versions } }),
            "GET /v3": () => ok({ versions }),
            ...volumeRoutes(compute),
            "GET /v3/os-quota-sets/*": (project) => ok({ quota_set: quotaSet(compute, project, request.query) }),
          },
        ),
    );
  };
}

function volumeRoutes({ volumes, quota }: Compute): Routes {
  const find = (id: string): Volume => {
    const volume = volumes.all.find((candidate) => candidate.id === id);
    if (!volume) throw new Refusal(404, `Volume ${id} could not be found.`);
    return volume;
  };
  const absolute = {
    maxTotalVolumes: quota.volumes ?? -1,
    maxTotalVolumeGigabytes: quota.volumeGiB ?? -1,
    totalVolumesUsed: volumes.all.length,
    totalGigabytesUsed: totalGiB(volumes.all),
  };
  return {
    "GET /v3/limits": () => ok({ limits: { rate: [], absolute } }),
    "GET /v3/types": () => ok({ volume_types: volumes.types.map((type) => ({ ...type, is_public: true })) }),
    "GET /v3/types/default": () => ok({ volume_type: { ...volumes.types[0], is_public: true } }),
    "GET /v3/volumes": () => ok({ volumes: volumes.all.map(({ id }) => ({ id, name: "" })) }),
    "GET /v3/volumes/detail": () => ok({ volumes: volumes.all.map(render) }),
    "GET /v3/volumes/*": (id) => ok({ volume: render(find(id)) }),
    "DELETE /v3/volumes/*": (id) => {
      if (find(id).serverId !== undefined)
        throw new Refusal(
          400,
          "Invalid volume: Volume status must be available or error, and it must not be attached.",
        );
      volumes.all = volumes.all.filter((volume) => volume.id !== id);
      return { status: 202 };
    },
  };
}

/** Unlike `/limits`, this also has the limits of each volume type. */
function quotaSet({ volumes, quota }: Compute, project: string, query: URLSearchParams): object {
  if (project !== ACCOUNTS.member.projectId) {
    throw new Refusal(403, "Policy doesn't allow volume_extension:quotas:show to be performed.");
  }
  const figure = (limit = -1, used = 0): unknown =>
    query.get("usage")?.toLowerCase() === "true" ? { limit, in_use: used, reserved: 0 } : limit;
  const figures = (suffix: string, limits: Quota | undefined, held: readonly Volume[]): [string, unknown][] => [
    [`volumes${suffix}`, figure(limits?.volumes, held.length)],
    [`gigabytes${suffix}`, figure(limits?.volumeGiB, totalGiB(held))],
  ];
  const byType = volumes.types.flatMap(({ name }) =>
    figures(
      `_${name}`,
      quota.volumeTypes?.[name],
      volumes.all.filter(({ type }) => type === name),
    ),
  );
  const all = Object.fromEntries([...figures("", quota, volumes.all), ...byType]);
  return { id: project, per_volume_gigabytes: figure(), ...all };
}

function render({ id, serverId, sizeGiB, zone, image, type, boots }: Volume): object {
  const attachment = { id, volume_id: id, server_id: serverId, device: boots ? "/dev/vda" : "/dev/vdb" };
  return {
    id,
    name: "",
    status: serverId === undefined ? "available" : "in-use",
    size: sizeGiB,
    bootable: String(image !== undefined),
    volume_type: type,
    availability_zone: zone,
    attachments: serverId === undefined ? [] : [attachment],
    metadata: {},
    ...(image && { volume_image_metadata: { image_id: image.id, image_name: image.name } }),
  };
}
