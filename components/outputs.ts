import { Output } from "@pulumi/pulumi";

/** The value inside an output or a promise cannot be read synchronously. */
export const isOutputOrPromise = (value: unknown): boolean => Output.isInstance(value) || value instanceof Promise;

export const hasOutputs = (value: unknown): boolean =>
  isOutputOrPromise(value) || (typeof value === "object" && value !== null && Object.values(value).some(hasOutputs));
