/** Writes container images as an OCI image layout: https://github.com/opencontainers/image-spec/blob/main/image-layout.md */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, rename, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";

export interface Descriptor {
  readonly mediaType: string;
  readonly digest: string;
  readonly size: number;
}

export interface Image {
  /** A name with a tag, such as `node-rollout:0.1.0`. */
  readonly reference: string;
  /** Each layer is given as the arguments with which GNU tar finds its files. */
  readonly layers: readonly (readonly string[])[];
  /** The image's defaults for a container, such as `Entrypoint` and `User`. */
  readonly config: Readonly<Record<string, unknown>>;
}

/** With these, the same files give the same digest on any day and for any user. */
const REPRODUCIBLE = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--hard-dereference"];

export const blobFileOf = (layout: string, digest: string): string => join(layout, "blobs", ...digest.split(":"));

async function addBlob(layout: string, type: string, write: (file: string) => Promise<unknown>): Promise<Descriptor> {
  const file = join(layout, "blob");
  await write(file);
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  const [digest, { size }] = [`sha256:${hash.digest("hex")}`, await stat(file)];
  await rename(file, blobFileOf(layout, digest));
  return { mediaType: `application/vnd.oci.image.${type}`, digest, size };
}

/** Writes one image into the folder `layout`, and returns the descriptor of its manifest. */
export async function writeImage(layout: string, image: Image): Promise<Descriptor> {
  await mkdir(join(layout, "blobs/sha256"), { recursive: true });
  const addJson = (type: string, value: object): Promise<Descriptor> =>
    addBlob(layout, `${type}.v1+json`, (file) => writeFile(file, JSON.stringify(value)));

  const layers: Descriptor[] = [];
  for (const files of image.layers) {
    // The container's user is not the files' owner, so they must be readable whatever the builder's umask.
    const pack = (file: string): Promise<unknown> =>
      promisify(execFile)("tar", ["--create", `--file=${file}`, ...REPRODUCIBLE, "--mode=a+rX", ...files]);
    layers.push(await addBlob(layout, "layer.v1.tar", pack));
  }
  const config = await addJson("config", {
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    os: "linux",
    config: image.config,
    rootfs: { type: "layers", diff_ids: layers.map(({ digest }) => digest) },
  });
  const mediaType = "application/vnd.oci.image.manifest.v1+json";
  const manifest = await addJson("manifest", { schemaVersion: 2, mediaType, config, layers });
  const annotations = { "org.opencontainers.image.ref.name": image.reference };
  const index = { schemaVersion: 2, manifests: [{ ...manifest, annotations }] };
  await writeFile(join(layout, "index.json"), JSON.stringify(index));
  await writeFile(join(layout, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));
  return manifest;
}
