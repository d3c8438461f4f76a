/** Parses and validates the settings from which the agent is installed. */
import { posix } from "node:path";
import { parseYaml } from "../../lib/yaml.ts";
import { z } from "zod";
import { ConfigError, type FieldError } from "../../lib/errors.ts";
import { isMapping } from "../../lib/mapping.ts";
import { section, toFieldErrors } from "../../config/schema/objects.ts";
import * as value from "../../config/schema/values.ts";
import { type AgentConfig, parseAgentSpec } from "../spec.ts";

export const SPEC_FILE = "agent.yaml";
export const CLOUDS_FILE = "clouds.yaml";
const MAX_SECRET_BYTES = 1 << 20;

const objectName = (what: string, pattern: RegExp): z.ZodType<string, string> =>
  value.name(what).refine((name) => pattern.test(name), `is not ${what}. Use lower-case letters, digits and "-".`);
const text = z.custom<string>((given) => typeof given === "string", "must be text.");

const schema = section({
  spec: z.record(z.string(), z.unknown()),
  image: value.name("the agent's container image, built from the project's Dockerfile"),
  namespace: objectName("a namespace's name", /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/).default("node-rollout"),
  createNamespace: value.flag.default(true),
  clouds: text.optional(),
  cloudSecret: objectName("a Secret's name", /^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/).optional(),
  files: z
    .record(
      z
        .string()
        .regex(/^(?!\.+$|\.\.)[-.\w]{1,253}$/, 'may have only letters, digits, "-", "_" and ".".')
        .refine((name) => name !== SPEC_FILE && name !== CLOUDS_FILE, "is a name that the agent uses itself."),
      text,
    )
    .default({}),
  imagePullSecrets: z.array(value.name("a Secret's name")).default([]),
  nodeSelector: z.record(value.labelKey, value.labelValue).default({}),
  tolerations: z
    .array(
      section({
        key: value.labelKey,
        value: value.labelValue.optional(),
        effect: value.choice("NoSchedule", "PreferNoSchedule", "NoExecute").optional(),
      }),
    )
    .default([]),
});

export type Installation = z.output<typeof schema> & { readonly config: AgentConfig };

function cloudNames(clouds: string): string[] {
  try {
    const document = parseYaml(clouds, { asText: true, lenient: true }).value;
    return isMapping(document) && isMapping(document.clouds) ? Object.keys(document.clouds) : [];
  } catch {
    return [];
  }
}

type Rule = [isBroken: boolean, path: string, message: string];

function openStackRules({ config: { access }, clouds, cloudSecret }: Installation): Rule[] {
  const names = clouds === undefined ? undefined : cloudNames(clouds);
  return [
    [
      (clouds === undefined) === (cloudSecret === undefined),
      "clouds",
      `give exactly one of a ${CLOUDS_FILE} and the name of a Secret that holds one.`,
    ],
    [names?.length === 0, "clouds", `is not a ${CLOUDS_FILE}: it has no entry under "clouds".`],
    [
      access.cloud === undefined,
      "spec.cloud",
      `is missing. Name the entry of ${CLOUDS_FILE} that the agent logs in with.`,
    ],
    [
      access.cloud !== undefined && !!names?.length && !names.includes(access.cloud),
      "spec.cloud",
      `is not in the ${CLOUDS_FILE}, which has ${names?.join(", ") ?? ""}.`,
    ],
  ];
}

function managementRules({ config: { access }, cloudSecret, files }: Installation): Rule[] {
  const given = access.managementKubeconfig?.trim();
  const isAbsentFile = given !== undefined && !/\n|^[{/]/.test(given) && !Object.hasOwn(files, posix.normalize(given));
  return [
    [
      given === undefined,
      "spec.managementKubeconfig",
      "is missing. Give the text of the management cluster's kubeconfig, or the name of one of the agent's files.",
    ],
    [
      isAbsentFile && cloudSecret === undefined,
      "spec.managementKubeconfig",
      "names none of the agent's files. Add that file, or name a Secret of your own that holds it.",
    ],
  ];
}

/** No message quotes the credentials. */
function validateInstallation(installation: Installation): FieldError[] {
  const { config, clouds, spec, files } = installation;
  const { access } = config;
  const rules: Rule[] = [
    ...(config.pools.size > 0 || config.heat ? openStackRules(installation) : []),
    ...(config.clusterApi ? managementRules(installation) : []),
    [
      (access.kubeconfig ?? access.context) !== undefined,
      "spec.kubeconfig",
      "has no use in a pod, which has a service account. Remove it and the context.",
    ],
    [
      Buffer.byteLength(JSON.stringify([spec, clouds, files])) > MAX_SECRET_BYTES,
      "files",
      "are more than a Secret holds. Put large ones in the image.",
    ],
  ];
  return rules.filter(([isBroken]) => isBroken).map(([, path, message]) => ({ path, message }));
}

/** Throws a ConfigError if the settings are invalid. */
export function parseInstallation(given: unknown): Installation {
  const { data, error } = schema.safeParse(given);
  if (error) throw new ConfigError(toFieldErrors(error));
  let config: AgentConfig;
  try {
    config = parseAgentSpec(data.spec);
  } catch (specError) {
    if (!(specError instanceof ConfigError)) throw specError;
    throw new ConfigError(
      specError.fieldErrors.map((fieldError) => ({ ...fieldError, path: `spec.${fieldError.path}` })),
    );
  }
  const fieldErrors = validateInstallation({ ...data, config });
  if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
  return { ...data, config };
}
