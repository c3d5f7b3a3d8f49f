import { hasProvider, providerOf } from '../../metrics/registry.js';
import { MetricSource } from '../../metrics/source.js';
import { type CompareOptions, compareOptions, countersOf, subjectsOf } from '../comparison/options.js';
import { defineGate, pass } from '../gate.js';
import { checksOf } from '../requests/check.js';
import { formatShare } from '../shared-options.js';

/** Judges the new version against the old by a sequential test, which ends as soon as the evidence is in. */
export const compare = defineGate({
  name: 'compare',
  options: compareOptions,
  environment: (options) => (usesCounters(options) ? providerOf(options).environment : []),
  faults(options) {
    const { compare, compareLatency, compareRequests, compareErrors, compareHistogram } = options;
    const { counters, placeholderFault } = providerOf(options).language;
    const canCount = hasProvider(options) && counters !== undefined;
    const judged = Object.values(subjectsOf(options)).flat();
    const hasCounters = compareRequests.length > 0 && compareErrors.length > 0;
    const queries = [...compareRequests, ...compareErrors, ...compareHistogram];
    return [
      compareRequests.length + compareErrors.length > 0
        ? !(compare && canCount && hasCounters) &&
          '--compare-requests and --compare-errors go together, and with --compare and --prometheus.'
        : compare &&
          !judged.includes('errors') &&
          '--compare needs --check-http, --check-grpc, or --compare-requests and --compare-errors.',
      compareHistogram.length > 0
        ? !(compareLatency && canCount) && '--compare-histogram goes with --compare-latency and --prometheus.'
        : compareLatency &&
          !judged.includes('latency') &&
          '--compare-latency needs --check-http, --check-grpc or --compare-histogram.',
      ...(counters ? queries : []).map((query) => {
        const fault = /\{\{\s*pods\s*\}\}/.test(query)
          ? placeholderFault(query, ['pods'])
          : 'must tell the versions apart, by pod=~"{{pods}}"';
        const isRate = counters?.isRate(query) && 'must be the counter itself, and not its rate';
        return (fault || isRate) && `The counter '${query}' ${fault || isRate}.`;
      }),
    ];
  },
  describe(options) {
    const { requests, buckets } = countersOf(options);
    const own = options.checkHttp.length > 0 ? '--check-http' : '--check-grpc';
    const lines = {
      errors: `errors by ${requests ?? own}, within ${formatShare(options.compareMargin)}`,
      latency: `latency by ${buckets ?? own}, within ${options.compareLatencyMargin} times`,
    };
    return Object.values(subjectsOf(options)).flatMap((subjects) => subjects.map((subject) => lines[subject]));
  },
  needs: (options) => (usesCounters(options) ? providerOf(options).needs(options) : []),
  async prepare(options, preparation) {
    const { workload, warn } = preparation;
    if (workload.oldPods.length === 0) warn('no old pod is ready, so there is nothing to compare with');
    if (!usesCounters(options)) return;
    const { queryFor } = await import('../comparison/compare.js');
    await new MetricSource(options, preparation).tryOut([queryFor(options, workload, workload.oldPods)]);
  },
  // Under rolling and recreate, the old pods may be gone by the first verify step.
  before: async (options, context) =>
    subjectsOf(options).byRequests.length > 0 && context.weights[0] === 100 && context.workload.oldPods.length > 0
      ? (await import('../comparison/compare.js')).measureOldPods(checksOf(options), options, context)
      : undefined,
  async verify(options, context) {
    if (context.workload.oldPods.length === 0) return pass('nothing was compared, since there is no old version');
    return (await import('../comparison/compare.js')).compareVersions(options, context);
  },
});

function usesCounters(options: CompareOptions): boolean {
  return subjectsOf(options).byCounters.length > 0;
}
