import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { TLSSocket } from 'node:tls';
import { run } from '../cluster/run.js';
import { connectUpstream, relay } from './upstream.js';

export interface FrontOptions {
  /** The bearer token that it accepts. Without one, it accepts only `client.crt`. */
  token?: string;
  /** What its certificate is valid for. */
  altName?: string;
}

/**
 * A TLS server on loopback with credentials of its own, which passes those who have them on to the real API
 * server. It writes `server.crt`, `client.crt` and their keys into the folder.
 */
export async function startTlsFront(clusterKubeconfig: string, folder: string, options: FrontOptions) {
  const { token, altName = 'IP:127.0.0.1' } = options;
  const [own, client] = await Promise.all([
    selfSigned(join(folder, 'server'), altName),
    selfSigned(join(folder, 'client'), 'DNS:client.test'),
  ]);
  const upstream = connectUpstream(clusterKubeconfig);
  const server = https.createServer({ ...own, ca: client.cert, requestCert: !token, rejectUnauthorized: false });
  server.on('request', (request, response) => {
    const isKnown = token
      ? request.headers.authorization === `Bearer ${token}`
      : (request.socket as TLSSocket).authorized;
    if (!isKnown) return response.writeHead(401).end(JSON.stringify({ kind: 'Status', message: 'Unauthorized' }));
    buffer(request)
      .then((body) => upstream.forward(request, body))
      .then((reply) => relay(reply, response))
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  return {
    port,
    /** Its entry in a kubeconfig in the same folder. */
    cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority': 'server.crt' },
    close() {
      server.close().closeAllConnections();
      upstream.close();
    },
  };
}

async function selfSigned(stem: string, altName: string) {
  const [cert, key] = [`${stem}.crt`, `${stem}.key`];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test'.split(' ');
  await run(['openssl', ...request, '-addext', `subjectAltName=${altName}`, '-out', cert, '-keyout', key]);
  return { cert: await readFile(cert), key: await readFile(key) };
}
