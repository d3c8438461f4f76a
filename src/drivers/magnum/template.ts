import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { Template } from "../../engine/journal.ts";
import type { Flavor } from "../../engine/model/cloud.ts";
import { type MagnumLabels, openStackTemplate } from "../openstack/template.ts";

export interface MagnumKeys {
  readonly magnumLabels?: MagnumLabels;
}

export const buildMagnumTemplate = (spec: BasePoolSpec & MagnumKeys, imageId: string, flavor: Flavor): Template =>
  openStackTemplate(spec, imageId, flavor, { magnumLabels: spec.magnumLabels ?? {} });
