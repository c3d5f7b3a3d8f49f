import { hasProvider, PROVIDER_FLAGS, providerOf } from '../../metrics/registry.js';
import { MetricSource } from '../../metrics/source.js';
import { type CompareOptions, compareOptions } from '../comparison/options.js';
import { defineGate, pass } from '../gate.js';
import { formatShare } from '../shared-options.js';

/** Judges the new version against the old by a sequential test, which ends as soon as the evidence is in. */
export const compare = defineGate({
  name: 'compare',
  options: compareOptions,
  environment: (options) => (usesCounters(options) ? providerOf(options).environment : []),
  faults(options) {
    const { compare, checkHttp, compareRequests, compareErrors } = options;
    const { language } = providerOf(options);
    const queries = [...compareRequests, ...compareErrors];
    if (queries.length === 0)
      return [
        compare &&
          checkHttp.length === 0 &&
          '--compare needs --check-http, or --compare-requests and --compare-errors.',
      ];
    return [
      (!compare || !hasProvider(options) || !usesCounters(options)) &&
        `--compare-requests and --compare-errors go together, and with --compare and ${PROVIDER_FLAGS}.`,
      ...queries.map((query) => {
        const fault = /\{\{\s*pods\s*\}\}/.test(query)
          ? language.placeholderFault(query, ['pods'])
          : 'must tell the versions apart, by pod=~"{{pods}}"';
        const isRate = language.isRate(query) && 'must be the counter itself, and not its rate';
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
  needs: (options) => (usesCounters(options) ? providerOf(options).needs(options) : []),
  async prepare(options, preparation) {
    const { workload, warn } = preparation;
    if (workload.oldPods.length === 0) warn('no old pod is ready, so there is nothing to compare with');
    if (!usesCounters(options)) return;
    const { queryFor } = await import('../comparison/compare.js');
    await new MetricSource(options, preparation).tryOut([queryFor(options, workload, workload.oldPods)]);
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
