/**
 * Under TLS 1.2, Node sends its client certificate before it verifies the server's. The first connection to a host is
 * therefore made without one.
 */
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { isIP } from "node:net";
import { checkServerIdentity, connect, type TLSSocket } from "node:tls";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const MAX_CHAIN_DEPTH = 5;

function isSignedByCa(socket: TLSSocket, host: string, ca: string): boolean {
  const roots = (ca.match(CERTIFICATE) ?? []).map((text) => new X509Certificate(text));
  let link = socket.getPeerCertificate(true);
  if (checkServerIdentity(host, link)) return false;
  for (let depth = 0; depth < MAX_CHAIN_DEPTH; depth++, link = link.issuerCertificate) {
    const certificate = new X509Certificate(link.raw);
    if (roots.some(({ publicKey }) => certificate.verify(publicKey))) return true;
    const issuer = "issuerCertificate" in link ? new X509Certificate(link.issuerCertificate.raw) : undefined;
    if (!issuer?.ca || !certificate.verify(issuer.publicKey)) return false;
  }
  return false;
}

/** Rejects unless the CA has signed the host's certificate. Later connections are still verified in full. */
export async function verifyServerCertificate(url: string, ca: string, signal: AbortSignal): Promise<void> {
  const { hostname, port } = new URL(url);
  const host = hostname.replace(/^\[|\]$/g, "");
  const socket = connect({
    host,
    port: Number(port || 443),
    ca,
    rejectUnauthorized: true,
    servername: isIP(host) ? "" : host,
  });
  let isTrusted: boolean | undefined;
  // A server that requires a client certificate ends the handshake with an alert, but it has sent its own certificate
  // by then.
  socket.on("error", ({ code = "" }: NodeJS.ErrnoException) => {
    if (code.includes("ALERT") && socket.getPeerX509Certificate()) isTrusted = isSignedByCa(socket, host, ca);
  });
  try {
    await once(socket, "secureConnect", { signal });
  } catch (error) {
    if (isTrusted === undefined) throw signal.aborted ? signal.reason : error;
    if (!isTrusted) throw Object.assign(new Error("untrusted"), { code: "CERT_UNTRUSTED" });
  } finally {
    socket.destroy();
  }
}
