import { BlockList, isIP } from 'node:net';

/** The proxy that kubectl would take from the environment. As there, `NO_PROXY` may hold address ranges. */
export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const proxy = server.protocol === 'https:' ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  if (!proxy) return undefined;
  const exemptions = `localhost,127.0.0.0/8,::1/128,${env.NO_PROXY || env.no_proxy || ''}`.toLowerCase().split(',');
  if (exemptions.some((entry) => covers(entry.trim(), server))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function covers(entry: string, server: URL): boolean {
  const host = server.hostname.replace(/^\[|\]$/g, '');
  const ownPort = server.port || (server.protocol === 'https:' ? '443' : '80');
  if (['*', host, `${server.hostname}:${ownPort}`].includes(entry)) return true;
  const [network = '', prefix] = entry.split('/');
  if (prefix !== undefined) {
    const version = isIP(network);
    if (!version || version !== isIP(host) || !/^\d+$/.test(prefix) || Number(prefix) > (version === 4 ? 32 : 128))
      return false;
    const family = version === 4 ? 'ipv4' : 'ipv6';
    const range = new BlockList();
    range.addSubnet(network, Number(prefix), family);
    return range.check(host, family);
  }
  const [domain = '', port] = entry.replace(/^\*\./, '.').split(':');
  if (!domain || (port && port !== ownPort)) return false;
  return host === domain || host.endsWith(domain.startsWith('.') ? domain : `.${domain}`);
}
