import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { quietly } from '../../kube/errors.js';
import { exchange } from '../../kube/exchange.js';
import { addressOf } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { forward } from '../../kube/port-forward.js';
import { formatSelector } from '../../kube/selectors.js';
import { Refusal } from '../../refusal.js';
import { targetOf } from '../../services/ports.js';
import type { Query, QueryContext, Series } from '../provider.js';

const MOST_BYTES = 32 * 2 ** 20;

const sample = z.tuple([z.number(), z.string()]).transform(([, text]) => Number(text.replace('Inf', 'Infinity')));
const success = z.object({
  warnings: z.array(z.string()).default([]),
  data: z.discriminatedUnion('resultType', [
    z.object({ resultType: z.literal('scalar'), result: sample }),
    z.object({
      resultType: z.literal('vector'),
      result: z.array(z.object({ metric: z.record(z.string(), z.string()), value: sample.default(Number.NaN) })),
    }),
    z.object({ resultType: z.enum(['matrix', 'string']) }),
  ]),
});
const failure = z.object({ errorType: z.string().optional(), error: z.string() });

type ServiceAddress = { namespace: string; name: string; port: string };

export interface Server {
  url: URL;
  /** It is reached by port-forward, and only the path of `url` counts. */
  service?: ServiceAddress;
}

export async function instantQuery(
  { text: query, at, timeoutMs }: Query,
  server: Server,
  tokenVariable: string,
  context: QueryContext,
): Promise<Series[]> {
  const { signal, warn } = context;
  const url = new URL(server.url);
  url.pathname = `${url.pathname.replace(/\/$/, '')}/api/v1/query`;
  const token = process.env[tokenVariable]?.trim();
  if (token && !/^[!-~]+$/.test(token)) throw new Refusal('InvalidOption', `$${tokenVariable} is not one word.`);
  const headers = {
    'content-type': 'application/x-www-form-urlencoded',
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const body = new URLSearchParams({ query, ...(at && { time: String(at / 1000) }) }).toString();
  const over = server.service && (await connect(server.service, context));
  const request = { method: 'POST', headers, body, over, timeoutMs, mostBytes: MOST_BYTES, signal };
  const { status, body: reply } = await exchange(url, request).finally(() => over?.destroy());

  const json: unknown = quietly(() => JSON.parse(reply));
  const { errorType, error } = failure.safeParse(json).data ?? {};
  if (errorType === 'bad_data') throw new Refusal('InvalidQuery', `Prometheus rejects ${query}: ${error}`);
  if (status === 401 || status === 403)
    throw new Refusal(
      'PrometheusUnauthorized',
      `Prometheus answers ${status}. Put a valid token in $${tokenVariable}.`,
    );
  const answer = status === 200 ? success.safeParse(json).data : undefined;
  if (!answer) throw new Error(error ?? `status ${status}, and no result of a query`);
  for (const warning of answer.warnings) warn(`Prometheus warns: ${warning}`);
  const { data } = answer;
  if (data.resultType === 'scalar') return [{ labels: {}, value: data.result }];
  if (data.resultType === 'vector') return data.result.map(({ metric: labels, value }) => ({ labels, value }));
  throw new Refusal('InvalidQuery', `${query} gives a ${data.resultType}, and not an instant vector or a number.`);
}

/** The first ready pod by name: replicas count a little differently, so readings should come from one. */
async function connect({ namespace, name, port }: ServiceAddress, { client, signal }: QueryContext): Promise<Duplex> {
  const refusal = (cause: string): Refusal =>
    new Refusal('PrometheusNotFound', `--prometheus: service/${name} in namespace "${namespace}" ${cause}.`);
  const service = await client.get(addressOf('Service', namespace, name), { signal });
  if (!service) throw refusal('does not exist');
  const { selector = {}, ports = [] } = service.spec;
  if (Object.keys(selector).length === 0) throw refusal('has no selector, and so no pod to forward to');
  const served = ports.find((each) => each.name === port || String(each.port) === port);
  if (!served) throw refusal(`has no port ${port}, only ${ports.map((each) => each.port).join(', ')}`);
  const labelSelector = formatSelector({ matchLabels: selector });
  const pod = (await client.list('Pod', namespace, { labelSelector })).find(isReady);
  const target = pod && targetOf(served, pod.spec);
  if (!pod || !target) throw new Error(`service/${name} has no ready pod with port ${port}`);
  return forward(client.connection, pod, target, signal);
}
