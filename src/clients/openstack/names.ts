/** "é" may be one code point or two. A name matches in either form, and the form that was given comes first. */

export function withName<T extends { readonly name: string }>(items: readonly T[], name: string): T[] {
  const exact = items.filter((item) => item.name === name);
  return exact.length > 0 ? exact : items.filter((item) => item.name.normalize() === name.normalize());
}

/** Asks a service that filters by name itself. A name in ASCII has one form, and so takes one call. */
export async function findByName<T>(name: string, find: (form: string) => Promise<T[]>): Promise<T[]> {
  for (const form of new Set([name, name.normalize("NFC"), name.normalize("NFD")])) {
    const found = await find(form);
    if (found.length > 0) return found;
  }
  return [];
}

export function withIdOrName<T extends { readonly id: string; readonly name: string }>(
  items: readonly T[],
  reference: string,
): T[] {
  return [...new Set([...items.filter(({ id }) => id === reference), ...withName(items, reference)])];
}
