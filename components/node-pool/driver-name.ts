import * as pulumi from "@pulumi/pulumi";
import { drivers } from "../../src/drivers/index.ts";
import { isOutputOrPromise } from "../outputs.ts";

/** Only the presence of a driver's key matters, so the name waits for no output below that key and is no secret. */
export function driverNameOf(pool: object): pulumi.Output<string> {
  const selectors = drivers.all
    .flatMap(({ config }) => config.selector ?? [])
    .map((key) => {
      const value: unknown = Reflect.get(pool, key);
      return [key, value === undefined || isOutputOrPromise(value) ? value : true] as const;
    });
  return pulumi.unsecret(pulumi.output(Object.fromEntries(selectors)).apply((keys) => drivers.ofConfig(keys).name));
}
