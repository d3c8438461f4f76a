import { ACCOUNTS } from "./accounts.ts";
import type { Compute } from "./compute.ts";
import { ok, Refusal, renderingRefusals, route, type Routes, type Service } from "./http.ts";
import { totalGiB, type Volume } from "./volumes.ts";

/** The Block Storage API, as far as the volumes that Nova makes go. */
export function cinder(compute: Compute): Service {
  return (request) => {
    const links = [{ rel: "self", href: `${request.base}/v3/` }];
    const versions = [{ id: "v3.0", status: "CURRENT", version: "3.0", min_version: "3.0", links }];
    return renderingRefusals(
      ({ status, message }) => ({ [status === 404 ? "itemNotFound" : "badRequest"]: { code: status, message } }),
      () =>
        route(
          { ...request, path: request.path.replace(`/${ACCOUNTS.member.projectId}`, "") },
          {
            "GET ": () => ({ status: 300, body: { versions } }),
            "GET /v3": () => ok({ versions }),
            ...volumeRoutes(compute),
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
    "GET /v3/types": () => ok({ volume_types: volumes.types.map((name) => ({ id: name, name, is_public: true })) }),
    "GET /v3/volumes": () => ok({ volumes: volumes.all.map(({ id }) => ({ id, name: "" })) }),
    "GET /v3/volumes/detail": () => ok({ volumes: volumes.all.map(render) }),
    "GET /v3/volumes/*": (id) => ok({ volume: render(find(id)) }),
    "DELETE /v3/volumes/*": (id) => {
      if (find(id).serverId !== undefined) throw new Refusal(400, "Invalid volume: Volume must not be attached.");
      volumes.all = volumes.all.filter((volume) => volume.id !== id);
      return { status: 202 };
    },
  };
}

function render({ id, serverId, sizeGiB, zone, image, type, boots }: Volume): object {
  const attachment = { id, volume_id: id, server_id: serverId, device: boots ? "/dev/vda" : "/dev/vdb" };
  return {
    id,
    name: "",
    status: serverId === undefined ? "available" : "in-use",
    size: sizeGiB,
    bootable: String(image !== undefined),
    volume_type: type ?? "__DEFAULT__",
    availability_zone: zone,
    attachments: serverId === undefined ? [] : [attachment],
    metadata: {},
    ...(image && { volume_image_metadata: { image_id: image.id, image_name: image.name } }),
  };
}
