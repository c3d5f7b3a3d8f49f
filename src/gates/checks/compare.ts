import { z } from 'zod';
import { placeholderFault } from '../../metrics/prometheus/promql.js';
import { flag } from '../../model/options.js';
import { checks, defineGate, list, pass } from '../gate.js';
import {
  formatShare,
  needsOfPrometheus,
  prometheus,
  prometheusInterval,
  requestOptions,
  share,
  TOKEN_VARIABLE,
} from '../shared-options.js';

const options = z.object({
  ...requestOptions,
  prometheus,
  prometheusInterval,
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
});
export type CompareOptions = z.output<typeof options>;

/** Judges the new version against the old by a sequential test, which ends as soon as the evidence is in. */
export const compare = defineGate({
  name: 'compare',
  options,
  environment: (options) => (usesCounters(options) ? [TOKEN_VARIABLE] : []),
  faults: ({ compare, checkHttp, compareRequests, compareErrors, prometheus }) => {
    const queries = [...compareRequests, ...compareErrors];
    if (queries.length === 0)
      return [
        compare &&
          checkHttp.length === 0 &&
          '--compare needs --check-http, or --compare-requests and --compare-errors.',
      ];
    return [
      (!compare || !prometheus || compareRequests.length === 0 || compareErrors.length === 0) &&
        '--compare-requests and --compare-errors go together, and with --compare and --prometheus.',
      ...queries.map((query) => {
        const fault = /\{\{\s*pods\s*\}\}/.test(query)
          ? placeholderFault(query, ['pods'])
          : 'must tell the versions apart, by pod=~"{{pods}}"';
        const isRate = /\b(i?rate|increase|i?delta)\s*\(/.test(query) && 'must be the counter itself, and not its rate';
        return (fault || isRate) && `The counter '${query}' ${fault || isRate}.`;
      }),
    ];
  },
  describe(options) {
    const source = usesCounters(options)
      ? options.compareRequests.at(-1)
      : options.checkHttp.length > 0 && '--check-http';
    return options.compare && source ? [`errors by ${source}, within ${formatShare(options.compareMargin)}`] : [];
  },
  needs: (options) => (usesCounters(options) ? needsOfPrometheus(options.prometheus) : []),
  async prepare(options, preparation) {
    const { workload, warn } = preparation;
    if (workload.oldPods.length === 0) warn('no old pod is ready, so there is nothing to compare with');
    if (!usesCounters(options)) return;
    const [{ Prometheus }, { queryFor }] = await Promise.all([
      import('../../metrics/prometheus/provider.js'),
      import('../comparison/compare.js'),
    ]);
    await new Prometheus(options.prometheus, preparation).tryOut([queryFor(options, workload, workload.oldPods)]);
  },
  // Under rolling and recreate, the old pods are gone by the first verify step.
  before: async (options, context) =>
    !usesCounters(options) && context.weights[0] === 100 && context.workload.oldPods.length > 0
      ? (await import('../comparison/compare.js')).measureOldPods(options, context)
      : undefined,
  async verify(options, context) {
    if (context.workload.oldPods.length === 0) return pass('nothing was compared, since there is no old version');
    const { compareByCounters, compareByRequests } = await import('../comparison/compare.js');
    return (usesCounters(options) ? compareByCounters : compareByRequests)(options, context);
  },
});

function usesCounters({ compareRequests, compareErrors }: CompareOptions): boolean {
  return compareRequests.length > 0 && compareErrors.length > 0;
}
