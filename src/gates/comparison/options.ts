import { z } from 'zod';
import { metricOptions } from '../../metrics/registry.js';
import { duration, flag, reader } from '../../model/options.js';
import { checks, list } from '../gate.js';
import { requestOptions, share } from '../shared-options.js';

const factor = reader(
  (text) => (/^\d{1,2}(\.\d+)?$/.test(text) && Number(text) > 1 ? Number(text) : undefined),
  'is not a factor above 1, such as 1.25',
);

export const compareOptions = z.object({
  ...requestOptions,
  ...metricOptions,
  compare: flag(z.boolean().default(false), {
    help: "judge the new version's errors against the old one's, by --check-http or by two counters",
  }),
  compareMargin: flag(share.refine((margin) => margin > 0, 'is not above 0%').prefault('2%'), {
    value: 'n%',
    help: 'pass once the error rate is shown to be less than this many points higher (default: 2%)',
  }),
  compareRequests: checks({
    value: 'query',
    help: 'the counter of all requests, such as http_requests_total{pod=~"{{pods}}"}',
  }),
  compareErrors: list({ value: 'query', help: 'the counter of those that failed' }),
  compareLatency: flag(z.boolean().default(false), {
    help: "judge the new version's latency against the old one's, by --check-http or by a histogram",
  }),
  compareLatencyMargin: flag(factor.prefault(1.25), {
    value: 'factor',
    help: 'how many times as slow it may be (default: 1.25)',
  }),
  compareHistogram: checks({
    value: 'query',
    help: 'its buckets, such as http_request_duration_seconds_bucket{pod=~"{{pods}}"}',
  }),
  compareWarmUp: flag(duration.optional(), {
    value: 'duration',
    help: "how long a new pod's latency is not counted (default: 30s, or a tenth of --check-timeout if that is less)",
  }),
  compareWindow: flag(duration.refine((ms) => ms >= 10, 'is less than 10ms').optional(), {
    value: 'duration',
    help: 'the time that counts as one piece of evidence (default: 10s, or a thirtieth of --check-timeout if that is less)',
  }),
});
export type CompareOptions = z.output<typeof compareOptions>;

export function windowOf({ compareWindow }: CompareOptions, { timeoutMs }: { timeoutMs: number }): number {
  return compareWindow ?? Math.min(10_000, timeoutMs / 30);
}

export function warmUpOf({ compareWarmUp }: CompareOptions, { timeoutMs }: { timeoutMs: number }): number {
  return compareWarmUp ?? Math.min(30_000, timeoutMs / 10);
}

/** The queries that are given. Of several for one thing, the last counts. */
export function countersOf(options: CompareOptions): Record<string, string> {
  const all = { requests: options.compareRequests, errors: options.compareErrors, buckets: options.compareHistogram };
  const given = Object.entries(all).flatMap(([key, queries]) => queries.slice(-1).map((query) => [key, query]));
  return Object.fromEntries(given.filter(([key]) => key !== 'errors' || all.requests.length > 0));
}

/** What is judged by each source. A query takes the place of our own requests. */
export function subjectsOf(options: CompareOptions): Record<'byRequests' | 'byCounters', ('errors' | 'latency')[]> {
  const { requests, buckets } = countersOf(options);
  const asked = [
    ...(options.compare ? (['errors'] as const) : []),
    ...(options.compareLatency ? (['latency'] as const) : []),
  ];
  const byCounters = asked.filter((subject) => (subject === 'errors' ? requests : buckets));
  const hasChecks = options.checkHttp.length + options.checkGrpc.length > 0;
  return { byCounters, byRequests: hasChecks ? asked.filter((subject) => !byCounters.includes(subject)) : [] };
}
