import type { Duplex } from 'node:stream';
import { headerOf } from '../../model/headers.js';
import { type RequestOptions, withoutQuery } from '../shared-options.js';
import type { Answer } from './answer.js';

/** One request, which is sent to pods again and again. */
export interface Check {
  /** Such as `GET /cart`. */
  title: string;
  /** Those that were asked for, of which the last counts. */
  ports: string[];
  /** Set for TLS. */
  tls?: { servername?: string; ALPNProtocols: string[] };
  /** It throws if no answer comes. */
  ask(connection: Duplex, port: number, signal: AbortSignal): Promise<Answer>;
}

export function checksOf(options: RequestOptions): Check[] {
  return [...httpChecksOf(options), ...grpcChecksOf(options)];
}

export function httpChecksOf(options: RequestOptions): Check[] {
  const method = options.checkHttpMethod ?? (options.checkHttpData === undefined ? 'GET' : 'POST');
  return options.checkHttp.map((path) => ({
    title: `${method} ${withoutQuery(path)}`,
    ports: options.checkPort,
    tls: tlsFor(options, 'http/1.1'),
    ask: async (...connected) =>
      (await import('./http.js')).askByHttp({ method, path, headers: headersOf(options) }, options, ...connected),
  }));
}

/** Each is `PORT` or `PORT/SERVICE`. */
export function grpcChecksOf(options: RequestOptions): Check[] {
  return options.checkGrpc.map((target) => {
    const [port = '', ...service] = target.split('/');
    return {
      title: `gRPC health of ${service.join('/') || `port ${port}`}`,
      ports: [port],
      tls: tlsFor(options, 'h2'),
      ask: async (...connected) =>
        (await import('./grpc.js')).askForHealth(service.join('/'), headersOf(options), ...connected),
    };
  });
}

function headersOf({ checkHttpHeader }: RequestOptions): Record<string, string> {
  const headers = checkHttpHeader.flatMap((each) => [headerOf(each) ?? []]);
  return Object.fromEntries(headers.map(([name = '', value]) => [name.toLowerCase(), value]));
}

function tlsFor(options: RequestOptions, protocol: string): Check['tls'] {
  // TLS takes no address as a name.
  const servername = /^.*[a-z][^:\]]*(?=(:\d+)?$)/i.exec(headersOf(options).host ?? '')?.[0];
  return options.checkTls ? { servername, ALPNProtocols: [protocol] } : undefined;
}
