/** Ends every silence, so that a test that failed halfway leaves none for the next. */
export async function expireSilences(alertmanagerUrl: string): Promise<void> {
  const silences = await (await fetch(`${alertmanagerUrl}/api/v2/silences`)).json();
  for (const { id, status } of silences) {
    if (status.state !== "expired") await fetch(`${alertmanagerUrl}/api/v2/silence/${id}`, { method: "DELETE" });
  }
}
