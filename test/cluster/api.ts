import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';

/**
 * Plain requests as the cluster's administrator. Tests read far more often than they write, and starting
 * kubectl for each read would cost more CPU than the pods do.
 */
export function apiOf(kubeconfig: string) {
  const config = parse(readFileSync(kubeconfig, 'utf8'));
  const [{ cluster }] = config.clusters;
  const [{ user }] = config.users;
  const decode = (data?: string) => data && Buffer.from(data, 'base64');
  const agent = new Agent({
    keepAlive: true,
    ca: decode(cluster['certificate-authority-data']),
    cert: decode(user['client-certificate-data']),
    key: decode(user['client-key-data']),
    servername: cluster['tls-server-name'],
  });
  const authorization = user.token && { Authorization: `Bearer ${user.token}` };

  return async function api(method: string, path: string, body?: object) {
    const headers = { ...authorization, 'Content-Type': `application/${method === 'PATCH' ? 'merge-patch+' : ''}json` };
    const response = await new Promise((resolve, reject) => {
      request(cluster.server + path, { method, agent, headers }, resolve)
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
    const [answer, status] = [await text(response), response.statusCode];
    if (status < 300) return JSON.parse(answer);
    const message = answer.startsWith('{') ? JSON.parse(answer).message : answer;
    throw Object.assign(new Error(`${method} ${path}: ${message}`), { status });
  };
}

export type Api = ReturnType<typeof apiOf>;
