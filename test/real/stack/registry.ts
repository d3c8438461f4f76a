/** The pull side of the OCI distribution API, from which each server's containerd gets its images. */
import { createReadStream, statSync } from "node:fs";
import { createServer } from "node:http";
import { BUSYBOX_LAYER, writeAgentImage } from "../../../scripts/image/agent-image.ts";
import { blobFileOf, type Descriptor, writeImage } from "../../../scripts/image/oci-layout.ts";
import { REGISTRY } from "./addresses.ts";

/** The workloads run this image, and so does each pod's pause container. */
export const BUSYBOX_IMAGE = `${REGISTRY}/busybox:1`;

export interface Registry {
  /** Assembles the agent's image as `npm run image` does, and returns the name to pull it by. */
  pushAgent(): Promise<string>;
}

export async function startRegistry(layout: string): Promise<Registry> {
  const manifests = new Map<string, Descriptor>();
  const { hostname, port } = new URL(`http://${REGISTRY}`);
  createServer((request, response) => {
    const [, name, kind, version = ""] = /^\/v2\/(.+)\/(manifests|blobs)\/([\w.:-]+)/.exec(request.url ?? "") ?? [];
    const digest = manifests.get(`${name ?? ""}:${version}`)?.digest ?? version;
    const blob = statSync(blobFileOf(layout, digest), { throwIfNoEntry: false });
    if (!blob?.isFile()) return void response.writeHead(404).end();
    response.writeHead(200, {
      "content-type": kind === "blobs" ? "application/octet-stream" : "application/vnd.oci.image.manifest.v1+json",
      "content-length": blob.size,
      "docker-content-digest": digest,
    });
    if (request.method === "HEAD") response.end();
    else createReadStream(blobFileOf(layout, digest)).pipe(response);
  }).listen(Number(port), hostname);

  const config = { Env: ["PATH=/usr/bin"], Cmd: ["sleep", "infinity"] };
  manifests.set("busybox:1", await writeImage(layout, { reference: "busybox:1", layers: [BUSYBOX_LAYER], config }));
  return {
    async pushAgent() {
      const { reference, manifest } = await writeAgentImage(layout);
      manifests.set(reference, manifest);
      return `${REGISTRY}/${reference}`;
    },
  };
}
