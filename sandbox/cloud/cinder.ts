import type { Compute } from "./compute.ts";
import { ok, Refusal, renderingRefusals, type Reply, route, type Service } from "./http.ts";

/** The Block Storage API, as far as learning which image a boot volume came from goes. */
export function cinder(compute: Compute): Service {
  return (request) => {
    const links = [{ rel: "self", href: `${request.base}/v3/` }];
    const versions = [{ id: "v3.0", status: "CURRENT", version: "3.0", min_version: "3.0", links }];
    return renderingRefusals(
      ({ status, message }) => ({ itemNotFound: { code: status, message } }),
      () =>
        route(request, {
          "GET ": () => ({ status: 300, body: { versions } }),
          "GET /v3": () => ok({ versions }),
          "GET /v3/volumes/*": (id) => showVolume(compute, id),
          "GET /v3/*/volumes/*": (id) => showVolume(compute, id),
        }),
    );
  };
}

function showVolume(compute: Compute, id: string): Reply {
  const server = compute.servers.list().find((candidate) => compute.placement(candidate)?.bootVolumeId === id);
  const blueprint = server && compute.placement(server)?.blueprint;
  if (!blueprint) throw new Refusal(404, `Volume ${id} could not be found.`);
  return ok({
    volume: {
      id,
      name: "",
      status: "in-use",
      size: blueprint.bootVolumeGiB,
      bootable: "true",
      availability_zone: server.zone,
      attachments: [{ id, volume_id: id, server_id: server.id, device: "/dev/vda" }],
      metadata: {},
      volume_image_metadata: { image_id: server.imageId },
    },
  });
}
