/** Finds the pools that would adopt a cluster's groups as they are. It writes nothing. */
import { parseJournals } from "../../engine/journal.ts";
import { homeOf } from "../../engine/model/nova-pool.ts";
import type { Place } from "../connection/adapters.ts";
import { orFaults } from "../errors.ts";
import { type Adoption, adoptionsOf, imageIdOf } from "./proposals.ts";
import { adapters } from "../index.ts";
import { isMagnums } from "../../drivers/nova/adoption-checks.ts";
import { findNovaAdoptions } from "../../drivers/nova/import.ts";
import type { Survey } from "../connection/cluster-reader.ts";
import { withSurvey } from "../connection/reader-cache.ts";

async function adoptionsIn(survey: Survey, place: Place): Promise<Adoption[]> {
  // With Magnum's nodes, a name that Magnum lacks is a mistake.
  const isPlain = (await survey.contents().catch(() => undefined))?.nodes.every((node) => !isMagnums(node));
  const cluster = await survey.locate(place.access.cluster, isPlain);
  if (cluster.free) return findNovaAdoptions(survey, cluster);
  const view = await survey.view(cluster);
  const { nodes, journals } = await survey.contents();
  const findings = [...view.groups.values()]
    .filter(({ controlPlane, settings }) => !controlPlane && !homeOf(settings))
    .map(async (group) => {
      const imageId = imageIdOf(group);
      const image = imageId === undefined ? undefined : await orFaults(survey.image(imageId));
      const flavor = await orFaults(survey.flavor(group.flavorName));
      return { group, image: image?.value, faults: [...(image?.faults ?? []), ...flavor.faults] };
    });
  return adoptionsOf(await Promise.all(findings), parseJournals(journals), nodes);
}

export const findAdoptions = (place: Place, signal: AbortSignal): Promise<Adoption[]> =>
  withSurvey(adapters, place, signal, (survey) => adoptionsIn(survey, place));
