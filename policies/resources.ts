/** Reads the resources of pools and guards. */
import type { ResourceValidationArgs } from "@pulumi/policy";
import { GUARD_TYPE, ROLLOUT_TYPE } from "../src/config/resource-types.ts";
import { type Check, independently, indexesOf, textAt, valueAt } from "./rule.ts";

/** The arguments of a pool or of a guard, as the user wrote them. */
const settingsOf = ({ type, props }: ResourceValidationArgs): unknown =>
  type === ROLLOUT_TYPE ? props.pool : props.settings;

const subjectOf = ({ type, name }: ResourceValidationArgs): string =>
  type === ROLLOUT_TYPE ? `Pool ${name}` : `The DrainGuard of ${name}`;

/** A URN lists the types of a resource's ancestors. Nothing else tells of a guard before the resource is acted on. */
export const isGuarded = ({ urn }: ResourceValidationArgs): boolean =>
  (urn.split("::")[2] ?? "").split("$").includes(GUARD_TYPE);

/** A value of a pool's or a guard's argument that a rule objects to. In its path, `*` is each item of a list. */
export interface Objection {
  readonly path: string;
  /** With none, every value is objected to. */
  readonly value?: string;
  /** Completes "…, which". */
  readonly harm: string;
  readonly fix: string;
}

export const objectingTo =
  ({ path, value, harm, fix }: Objection): Check =>
  (resource, report) => {
    const [head = [], tail] = path.split(/\.\*\.?/).map((part) => part.split(".").filter(Boolean));
    const settings = settingsOf(resource);
    const paths = tail ? indexesOf(valueAt(settings, ...head)).map((index) => [...head, index, ...tail]) : [head];
    independently(paths, (keys) => {
      const found = textAt(settings, ...keys)?.toLowerCase();
      if (found === undefined || found !== (value ?? found)) return;
      const place = keys.join(".").replace(/\.(\d+)/, "[$1]");
      report(`${subjectOf(resource)} has ${place}: ${found}, which ${harm}. ${fix}`);
    });
  };
