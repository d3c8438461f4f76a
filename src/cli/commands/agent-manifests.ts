import { basename } from "node:path";
import { stringify } from "yaml";
import { parseInstallation } from "../../agent/install/installation.ts";
import { agentManifests } from "../../agent/install/manifests.ts";
import { readDocument, readText } from "../../config/spec-file.ts";
import type { CommandContext } from "../context.ts";
import { withInputErrors } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { InputError } from "../../config/input-error.ts";

export interface InstallOptions {
  readonly spec: string;
  readonly image?: string;
  readonly namespace?: string;
  readonly existingNamespace?: boolean;
  readonly clouds?: string;
  readonly cloudSecret?: string;
  readonly file?: readonly string[];
}

const FLAGS: Readonly<Record<string, string | undefined>> = {
  image: "--image",
  namespace: "--namespace",
  clouds: "--clouds or --cloud-secret",
  cloudSecret: "--cloud-secret",
  files: "--file",
};

export async function printManifests(options: InstallOptions, { terminal, cwd }: CommandContext): Promise<ExitCode> {
  const { image, namespace, existingNamespace, cloudSecret, file: paths = [] } = options;
  const spec = await readDocument(options.spec, cwd);
  const clouds = options.clouds === undefined ? undefined : await readText(options.clouds, cwd, "the credentials");
  const files = new Map<string, string>();
  for (const path of paths) {
    if (files.has(basename(path))) throw new InputError(`Two files are named ${basename(path)}. Rename one.`);
    files.set(basename(path), await readText(path, cwd, "the file"));
  }
  const given = { spec, image, namespace, createNamespace: !existingNamespace, clouds, cloudSecret };
  const installation = withInputErrors(
    { heading: "Fix the spec or the arguments:", command: "agent --manifests" },
    () => parseInstallation({ ...given, files: Object.fromEntries(files) }),
    (path) => FLAGS[path] ?? path.replace(/^spec\./, "").replace(/^files\./, "--file "),
  );
  // Kubernetes reads YAML 1.1, in which an unquoted "no" is a boolean.
  const style = { aliasDuplicateObjects: false, version: "1.1" } as const;
  terminal.write(
    agentManifests(installation)
      .map((manifest) => stringify(manifest, style))
      .join("---\n"),
  );
  return EXIT.ok;
}
