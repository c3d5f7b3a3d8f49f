import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { messageOf, quietly } from '../../kube/errors.js';
import { exchange } from '../../kube/exchange.js';
import { addressOf } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { forward, secured } from '../../kube/port-forward.js';
import { formatSelector } from '../../kube/selectors.js';
import { Refusal } from '../../refusal.js';
import { targetOf } from '../../services/ports.js';
import type { Query, QueryContext, Series } from '../provider.js';
import { accessWith, VARIABLES } from './access.js';

const MOST_BYTES = 32 * 2 ** 20;
/** For Thanos and for VictoriaMetrics. Prometheus ignores them. */
const WHOLE_ANSWERS = { partial_response: 'false', deny_partial_response: '1' };
const PASSING = /timeout|deadline|unavailable|concurren|cannot (obtain|fetch|dial)|not enough memory|partial/i;

const sample = z.tuple([z.number(), z.string()]).transform(([, text]) => Number(text.replace('Inf', 'Infinity')));
const success = z.object({
  warnings: z.array(z.string()).default([]),
  isPartial: z.boolean().optional(),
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
  givenHeaders: string[],
  context: QueryContext,
): Promise<Series[]> {
  const { signal, warn } = context;
  const url = new URL(server.url);
  url.pathname = `${url.pathname.replace(/\/$/, '')}/api/v1/query`;
  const { ca, ...access } = accessWith(givenHeaders);
  const headers = { 'content-type': 'application/x-www-form-urlencoded', ...access.headers };
  const body = new URLSearchParams({ query, ...(at && { time: String(at / 1000) }), ...WHOLE_ANSWERS }).toString();
  const over = server.service && (await connect(server.service, ca, context).catch(refusingStrangers));
  const request = { method: 'POST', headers, ca, body, over, timeoutMs, mostBytes: MOST_BYTES, signal };
  const { status, body: reply } = await exchange(url, request)
    .catch(refusingStrangers)
    .finally(() => over?.destroy());

  const json: unknown = quietly(() => JSON.parse(reply));
  const { errorType, error = '' } = failure.safeParse(json).data ?? {};
  // VictoriaMetrics has one type for all errors, so only the words tell a bad query from a bad moment.
  if (
    errorType === 'bad_data' ||
    (/^4(00|22)$/.test(errorType ?? '') && !PASSING.test(error.replace(/"(\\.|[^"])*"/g, '')))
  )
    throw new Refusal('InvalidQuery', `Prometheus rejects ${query}: ${error}`);
  if (status === 401 || status === 403) {
    const remedy = /org.?id/i.test(reply)
      ? "Name the tenant with --prometheus-header 'X-Scope-OrgID: NAME'."
      : `Put a valid token in $${VARIABLES.token}, or USER:PASSWORD in $${VARIABLES.basicAuth}.`;
    throw new Refusal('PrometheusUnauthorized', `Prometheus answers ${status}. ${remedy}`);
  }
  const answer = status === 200 ? success.safeParse(json).data : undefined;
  if (!answer) throw new Error(error || `status ${status}, and no result of a query`);
  // PromQL's own remarks are about the query. Any other warning says that a store has not answered.
  const gap = answer.warnings.find((warning) => !/^PromQL (info|warning)/.test(warning));
  if (gap !== undefined || answer.isPartial) throw new Error(`the answer is partial${gap ? `: ${gap}` : ''}`);
  for (const warning of answer.warnings) warn(`Prometheus warns: ${warning}`);
  const { data } = answer;
  if (data.resultType === 'scalar') return [{ labels: {}, value: data.result }];
  if (data.resultType === 'vector') return data.result.map(({ metric: labels, value }) => ({ labels, value }));
  throw new Refusal('InvalidQuery', `${query} gives a ${data.resultType}, and not an instant vector or a number.`);
}

/** No retry can mend a certificate that is not trusted. */
function refusingStrangers(error: unknown): never {
  if (!/CERT|SIGNATURE/.test(String((error as { code?: string }).code))) throw error;
  const remedy = `If it has an authority of its own, put that in $${VARIABLES.ca}.`;
  throw new Refusal('PrometheusUntrusted', `Prometheus' certificate is not trusted: ${messageOf(error)}. ${remedy}`);
}

/** The first ready pod by name: replicas count a little differently, so readings should come from one. */
async function connect(
  { namespace, name, port }: ServiceAddress,
  ca: string | undefined,
  { client, signal }: QueryContext,
): Promise<Duplex> {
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
  const stream = await forward(client.connection, pod, target, signal);
  return ca ? secured(stream, { ca, servername: `${name}.${namespace}.svc` }, signal) : stream;
}
