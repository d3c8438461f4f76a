/** Forward proxies on loopback that lead to one port, and note what each client asked for. */
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";

export async function startProxy(scheme: "http" | "socks5", allowedPort: number) {
  const asked: string[] = [];
  const sockets = new Set();
  const keep = (socket) => (sockets.add(socket), socket.on("error", () => socket.destroy()));

  function tunnel(socket, host: string, port: number, greeting) {
    asked.push(`${host}:${port}`);
    if (port !== allowedPort) return socket.destroy();
    const upstream = keep(connect(port, "127.0.0.1"));
    socket.write(greeting);
    socket
      .on("close", () => upstream.destroy())
      .pipe(upstream)
      .pipe(socket);
  }

  async function speakSocks(socket) {
    await once(socket, "data");
    socket.write(Buffer.from([5, 0]));
    const [request] = await once(socket, "data");
    const isName = request[3] === 3;
    const host = isName ? request.subarray(5, -2).toString() : request.subarray(4, 8).join(".");
    tunnel(socket, host, request.readUInt16BE(request.length - 2), Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  }

  const server =
    scheme === "socks5"
      ? createServer((socket) => void speakSocks(keep(socket)).catch(() => socket.destroy()))
      : createHttpServer().on("connect", ({ url }, socket) => {
          const [host, port] = url.split(":");
          tunnel(keep(socket), host, Number(port), "HTTP/1.1 200 OK\r\n\r\n");
        });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => sockets.forEach((socket) => socket.destroy());
  return { url: `${scheme}://127.0.0.1:${server.address().port}`, asked, cut, stop: () => (cut(), server.close()) };
}
