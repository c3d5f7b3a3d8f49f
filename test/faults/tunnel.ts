import { once } from 'node:events';
import http from 'node:http';
import { type AddressInfo, connect, createServer } from 'node:net';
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

/** The same for SOCKS 5, without authentication and for a server that is asked for by name or IPv4 address. */
export async function startSocksTunnel(port: number) {
  const asked: string[] = [];
  const server = createServer((socket) => {
    socket.on('error', () => socket.destroy());
    socket.once('data', () => {
      socket.write(Uint8Array.of(5, 0));
      socket.once('data', (request) => {
        const host = request[3] === 1 ? request.subarray(4, -2).join('.') : request.subarray(5, -2);
        asked.push(`${host}:${request.readUInt16BE(request.length - 2)}`);
        socket.write(Uint8Array.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
        pipeline(socket, connect(port, '127.0.0.1'), socket, () => socket.destroy());
      });
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `socks5://127.0.0.1:${(server.address() as AddressInfo).port}`, asked, close: () => server.close() };
}
