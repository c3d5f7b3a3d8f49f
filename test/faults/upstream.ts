import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import https from 'node:https';
import { pipeline } from 'node:stream/promises';
import { parse } from 'yaml';

/** The real API server, reached with the token or the client certificate of the test cluster's kubeconfig. */
export function connectUpstream(kubeconfig: string) {
  const { clusters, users } = parse(readFileSync(kubeconfig, 'utf8'));
  const [{ cluster }, { user }] = [clusters[0], users[0]];
  const decoded = (data?: string) => data && Buffer.from(data, 'base64');
  const agent = new https.Agent({
    keepAlive: true,
    servername: cluster['tls-server-name'],
    ca: decoded(cluster['certificate-authority-data']),
    cert: decoded(user['client-certificate-data']),
    key: decoded(user['client-key-data']),
  });

  return {
    /** Sends a request on as the administrator, and resolves when the reply begins. */
    async forward({ method, url, headers }: IncomingMessage, body?: Buffer): Promise<IncomingMessage> {
      const { host: _host, authorization: _authorization, ...kept } = headers;
      const outgoing = https.request(cluster.server, {
        agent,
        method,
        path: url,
        headers: { ...kept, ...(user.token && { authorization: `Bearer ${user.token}` }) },
      });
      // Once the reply has begun, it reports a broken connection itself.
      outgoing.on('error', () => undefined).end(body);
      const [reply] = await once(outgoing, 'response');
      return reply;
    },
    close: () => agent.destroy(),
  };
}

export function relay(reply: IncomingMessage, response: ServerResponse): Promise<void> {
  response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
  return pipeline(reply, response);
}
