/** The calls that the product makes to OpenStack, with answers that the real and the simulated services must share. */
import type { Check } from "./check.ts";
import { cinderCases } from "./cinder.ts";
import type { ConformanceCloud } from "./cloud.ts";
import { Fixtures } from "./fixtures.ts";
import { glanceCases } from "./glance.ts";
import { logIn } from "./member.ts";
import { neutronCases } from "./neutron.ts";
import { novaActionCases } from "./nova-actions.ts";
import { novaCreateCases } from "./nova-create.ts";
import { novaCases } from "./nova.ts";
import { octaviaCases } from "./octavia.ts";

const SERVICES = {
  Glance: glanceCases,
  Nova: novaCases,
  "Nova, asked for a server,": novaCreateCases,
  "Nova, acting on a server,": novaActionCases,
  Neutron: neutronCases,
  Cinder: cinderCases,
  Octavia: octaviaCases,
};

export function conformanceSuite(start: () => Promise<ConformanceCloud>): void {
  let member, given;
  before(async () => {
    member = await logIn(await start());
    given = new Fixtures(member);
  });
  after(async () => {
    await given?.removeServers();
    await member?.close();
  });
  const check: Check = (title, test) => it(title, () => test({ ...member, given }));
  for (const [service, cases] of Object.entries(SERVICES)) describe(service, () => cases(check));
}
