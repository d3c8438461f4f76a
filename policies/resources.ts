/** Reads the resources of pools and guards. */
import type { ResourceValidationArgs } from "@pulumi/policy";
import { GUARD_TYPE, ROLLOUT_TYPE } from "../src/config/resource-types.ts";
import { type Check, checkEach, indexesOf, textAt, valueAt } from "./rule.ts";

/** The arguments of a pool or of a guard, as the user wrote them. */
const settingsOf = ({ type, props }: ResourceValidationArgs): unknown =>
  type === ROLLOUT_TYPE ? props.pool : props.settings;

const subjectOf = ({ type, name }: ResourceValidationArgs): string =>
  type === ROLLOUT_TYPE ? `Pool ${name}` : `The DrainGuard of ${name}`;

/** Looks for a guard among the ancestors' types in the URN. A policy has no other sign of one before Pulumi acts. */
export const isGuarded = ({ urn }: ResourceValidationArgs): boolean =>
  urn.split("::")[2]?.split("$").includes(GUARD_TYPE) ?? false;

/** A value of a pool's or a guard's argument that a rule reports. In its path, `*` stands for each item of a list. */
export interface UnsafeValue {
  readonly path: string;
  /** If this is absent, every value is reported. */
  readonly value?: string;
  /** This completes the sentence "Pool a has key: value, which …". */
  readonly harm: string;
  readonly fix: string;
}

export const checkForUnsafeValue =
  ({ path, value, harm, fix }: UnsafeValue): Check =>
  (resource, report) => {
    const [head = [], tail] = path.split(/\.\*\.?/).map((part) => part.split(".").filter(Boolean));
    const settings = settingsOf(resource);
    const paths = tail ? indexesOf(valueAt(settings, ...head)).map((index) => [...head, index, ...tail]) : [head];
    checkEach(paths, (keys) => {
      const found = textAt(settings, ...keys)?.toLowerCase();
      if (found === undefined || found !== (value ?? found)) return;
      const keyPath = keys.join(".").replace(/\.(\d+)/, "[$1]");
      report(`${subjectOf(resource)} has ${keyPath}: ${found}, which ${harm}. ${fix}`);
    });
  };
