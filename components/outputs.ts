import { Output } from "@pulumi/pulumi";

/** What it holds cannot be seen from here. */
export const isOutputOrPromise = (value: unknown): boolean => Output.isInstance(value) || value instanceof Promise;

export const hasOutputs = (value: unknown): boolean =>
  isOutputOrPromise(value) || (typeof value === "object" && value !== null && Object.values(value).some(hasOutputs));
