import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { BeforeContext, Preparation, ServicePort } from '../../gates/gate.js';
import { NoAnswer } from '../../gates/no-answer.js';
import { targetOf } from '../../gates/ports.js';
import { exchange, type Reply } from '../../gates/requests/exchange.js';
import { addressOfPrometheus, type PrometheusAddress, TOKEN_VARIABLE } from '../../gates/shared-options.js';
import { messageOf } from '../../kube/errors.js';
import { addressOf, type Labels, type Service } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { forward } from '../../kube/port-forward.js';
import { formatSelector } from '../../kube/selectors.js';
import { formatDuration } from '../../model/duration.js';
import { Refusal } from '../../refusal.js';

const QUERY_MS = 30_000;
/** Before the release, a Prometheus that is silent is only warned of. */
const TRYOUT_MS = 5000;
const RETRY_MS = 1000;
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

export interface Series {
  labels: Labels;
  value: number;
}

/** Instant queries to a Prometheus, or to anything with its API. */
export class Prometheus {
  private readonly address: PrometheusAddress;

  constructor(
    url: string | undefined,
    private readonly site: Preparation | BeforeContext,
  ) {
    this.address = addressOfPrometheus(url) as PrometheusAddress;
  }

  /** Refuses a query, a Service or credentials that can never work. An outage may yet end, so it is no refusal. */
  async tryOut(queries: string[]): Promise<void> {
    for (const query of queries) {
      try {
        await this.ask(query, TRYOUT_MS);
      } catch (error) {
        this.site.signal.throwIfAborted();
        if (error instanceof Refusal) throw error;
        return this.site.warn(`Prometheus does not answer: ${messageOf(error)}`);
      }
    }
  }

  /** Tries until the gate's timeout, and then throws `NoAnswer`. `at` is a time in the past, in milliseconds. */
  async query(query: string, at?: number): Promise<Series[]> {
    const { signal, timeoutMs, warn } = this.site;
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      try {
        return await this.ask(query, Math.min(QUERY_MS, timeoutMs), at);
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof Refusal && error.reason === 'InvalidQuery') throw error;
        if (performance.now() >= deadline) {
          throw new NoAnswer({
            reason: 'PrometheusUnavailable',
            message: `Prometheus gave no answer for ${formatDuration(timeoutMs)}`,
            detail: messageOf(error),
            hint: 'Check --prometheus, and that Prometheus is up. The new version may well be sound.',
          });
        }
        warn(`Prometheus does not answer: ${messageOf(error)}`);
        await sleep(RETRY_MS, null, { signal });
      }
    }
  }

  private async ask(query: string, timeoutMs: number, at?: number): Promise<Series[]> {
    const url = new URL(this.address.url);
    url.pathname = `${url.pathname.replace(/\/$/, '')}/api/v1/query`;
    const token = process.env[TOKEN_VARIABLE]?.trim();
    if (token && !/^[!-~]+$/.test(token)) throw new Refusal('InvalidOption', `$${TOKEN_VARIABLE} is not one word.`);
    const headers = {
      'content-type': 'application/x-www-form-urlencoded',
      ...(token && { authorization: `Bearer ${token}` }),
    };
    const body = new URLSearchParams({ query, ...(at && { time: String(at / 1000) }) }).toString();
    const over = await this.connect();
    try {
      const { signal } = this.site;
      return this.seriesIn(
        await exchange(url, { method: 'POST', headers, body, over, timeoutMs, mostBytes: MOST_BYTES, signal }),
        query,
      );
    } finally {
      over?.destroy();
    }
  }

  private seriesIn({ status, body }: Reply, query: string): Series[] {
    const json = jsonIn(body);
    const { errorType, error } = failure.safeParse(json).data ?? {};
    if (errorType === 'bad_data') throw new Refusal('InvalidQuery', `Prometheus rejects ${query}: ${error}`);
    if (status === 401 || status === 403)
      throw new Refusal(
        'PrometheusUnauthorized',
        `Prometheus answers ${status}. Put a valid token in $${TOKEN_VARIABLE}.`,
      );
    const answer = status === 200 ? success.safeParse(json).data : undefined;
    if (!answer) throw new Error(error ?? `status ${status}, and no result of a query`);
    for (const warning of answer.warnings) this.site.warn(`Prometheus warns: ${warning}`);
    const { data } = answer;
    if (data.resultType === 'scalar') return [{ labels: {}, value: data.result }];
    if (data.resultType === 'vector') return data.result.map(({ metric: labels, value }) => ({ labels, value }));
    throw new Refusal('InvalidQuery', `${query} gives a ${data.resultType}, and not an instant vector or a number.`);
  }

  /** The first ready pod by name: replicas count a little differently, so readings should come from one. */
  private async connect(): Promise<Duplex | undefined> {
    if (!this.address.service) return undefined;
    const { client, signal } = this.site;
    const { namespace, name, port } = this.address.service;
    const service = await client.get(addressOf('Service', namespace, name), { signal });
    const served = servedPort(service, this.address.service);
    const labelSelector = formatSelector({ matchLabels: service?.spec.selector });
    const pod = (await client.list('Pod', namespace, { labelSelector })).find(isReady);
    const target = pod && targetOf(served, pod.spec);
    if (!pod || !target) throw new Error(`service/${name} has no ready pod with port ${port}`);
    return forward(client.connection, pod, target, signal);
  }
}

function servedPort(
  service: Service | undefined,
  { namespace, name, port }: NonNullable<PrometheusAddress['service']>,
): ServicePort {
  const refusal = (cause: string): Refusal =>
    new Refusal('PrometheusNotFound', `--prometheus: service/${name} in namespace "${namespace}" ${cause}.`);
  if (!service) throw refusal('does not exist');
  const { selector = {}, ports = [] } = service.spec;
  if (Object.keys(selector).length === 0) throw refusal('has no selector, and so no pod to forward to');
  const served = ports.find((each) => each.name === port || String(each.port) === port);
  if (!served) throw refusal(`has no port ${port}, only ${ports.map((each) => each.port).join(', ')}`);
  return served;
}

function jsonIn(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}
