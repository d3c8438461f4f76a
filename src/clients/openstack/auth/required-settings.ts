import type { ConfigError } from "../../../lib/errors.ts";
import type { CloudSettings } from "./cloud-settings.ts";
import { cloudConfigError } from "./clouds-yaml.ts";

export const missing = (source: CloudSettings, ...keys: readonly string[]): ConfigError =>
  cloudConfigError(`${keys.map(source.displayKey).join(" or ")} is missing from ${source.description}. Add it.`);

export function required(source: CloudSettings, key: string): string {
  const value = source.get(key);
  if (value === undefined) throw missing(source, key);
  return value;
}

/** `expected` tells the user which address belongs there. */
export function requiredUrl(source: CloudSettings, key: string, expected: string): URL {
  const url = URL.parse(required(source, key).replace("{region_name}", source.region ?? ""));
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw cloudConfigError(
    `${source.displayKey(key)} in ${source.description} is not an http:// or https:// URL. Give ${expected}.`,
  );
}
