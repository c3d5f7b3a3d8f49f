import { once } from 'node:events';
import http from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';

/** A CONNECT proxy that notes where it was asked to go, and leads to one port on loopback whatever that was. */
export async function startTunnel(port: number) {
  const asked: string[] = [];
  const server = http.createServer().on('connect', (request, socket) => {
    asked.push(request.url ?? '');
    socket.write('HTTP/1.1 200 Connection established\r\n\r\n');
    pipeline(socket, connect(port, '127.0.0.1'), socket, () => socket.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, asked, close: () => server.close() };
}
