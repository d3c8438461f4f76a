/** The committed samples of every release. Each is one moment in a real run: see docs/reference/formats.md. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const SAMPLES = import.meta.dirname;

export const releases = (): string[] =>
  readdirSync(SAMPLES, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));

export const pathOf = (release: string, name: string): string => join(SAMPLES, release, `${name}.json`);

export const releasesWith = (name: string): string[] =>
  releases().filter((release) => existsSync(pathOf(release, name)));

export const textOf = (release: string, name: string): string => readFileSync(pathOf(release, name), "utf8");

export const sampleOf = (release: string, name: string) => JSON.parse(textOf(release, name));

export const named = (objects, name: string) => objects.find(({ metadata }) => metadata.name === name);

export const journalText = ({ configMaps }, pool: string): string =>
  named(configMaps, `node-rollout-${pool}`).data["journal.json"];
