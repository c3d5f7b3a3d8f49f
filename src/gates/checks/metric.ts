import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { nameOf } from '../../kube/objects.js';
import { type Condition, conditionOf } from '../../metrics/condition.js';
import type { Series } from '../../metrics/provider.js';
import { hasProvider, metricOptions, PROVIDER_FLAGS, providerFault, providerOf } from '../../metrics/registry.js';
import { MetricSource } from '../../metrics/source.js';
import { formatDuration } from '../../model/duration.js';
import { count, flag } from '../../model/options.js';
import { fail } from '../../model/reconcile-context.js';
import type { Failed } from '../../model/reconciler.js';
import { checks, defineGate, type Finding, pass, podAndNode, type VerifyContext } from '../gate.js';

const MOST_SHOWN = 10;
/** The values of a URL's parameters such as `api_key`. */
const KEYS = /(?<=[?&][\w-]*(?:key|token|secret|password|auth|signature)=)[^&\s]+/gi;
const keysIn = (query: string): string[] => query.match(KEYS) ?? [];

const options = z.object({
  ...metricOptions,
  checkMetric: checks({
    value: 'query < number',
    help: 'a bound on a query while the new pods have traffic; pod=~"{{new}}" selects them (repeatable)',
    secretsIn: keysIn,
  }),
  checkIdleMetric: checks({
    value: 'query < number',
    help: 'the same, judged also before they have any (repeatable)',
    secretsIn: keysIn,
  }),
  checkMetricReadings: flag(count.prefault(3), {
    value: 'count',
    help: 'the fewest readings within bounds that pass a step (default: 3)',
  }),
});
type Options = z.output<typeof options>;
/** `query` is the condition's, with its placeholders filled in. */
type Reading = { condition: Condition; query: string; series: Series[] };

/** Holds the results of queries to their bounds, for as long as the step lasts. */
export const metric = defineGate({
  name: 'check-metric',
  options,
  environment: (options) => providerOf(options).environment,
  faults: (options) => [
    hasProvider(options)
      ? providerFault(options)
      : textsOf(options).length > 0 && `--check-metric needs ${PROVIDER_FLAGS}.`,
    ...textsOf(options).map((text) => {
      const fault = conditionOf(text)
        ? providerOf(options).language.placeholderFault(conditionOf(text)?.query ?? '', ['new', 'old'])
        : 'does not end in a bound, such as < 0.05; the signs are <, <=, >, >=, == and !=';
      return fault && `The metric '${text}' ${fault}.`;
    }),
  ],
  describe: (options) => textsOf(options).map((text) => text.replace(KEYS, '***')),
  needs: (options) => providerOf(options).needs(options),
  prepare(options, preparation) {
    const { fill } = providerOf(options).language;
    const queries = conditionsOf(textsOf(options)).map(({ query }) =>
      fill(query, preparation.workload, { new: [], old: [] }),
    );
    return new MetricSource(options, preparation).tryOut(queries);
  },
  async verify(options, context) {
    const source = new MetricSource(options, context);
    const conditions = conditionsOf(context.weight > 0 ? textsOf(options) : options.checkIdleMetric);
    if (conditions.length > 0) return watch(conditions, options, source, context);
    // No traffic should move if nothing could judge it.
    await source.query();
    return pass(`${source.provider.title} answers; the metrics are judged once the new pods have traffic`);
  },
});

function textsOf({ checkMetric, checkIdleMetric }: Options): string[] {
  return [...checkMetric, ...checkIdleMetric];
}

function conditionsOf(texts: string[]): Condition[] {
  return texts.flatMap((text) => conditionOf(text) ?? []);
}

async function watch(
  conditions: Condition[],
  options: Options,
  source: MetricSource,
  context: VerifyContext,
): Promise<Finding> {
  let readings = 0;
  let answeredAt = performance.now();
  // A pod that has been replaced still counts for its version.
  const fresh = new Set<string>();
  for (;;) {
    const { isHeld, ...sides } = context.sides();
    for (const pod of sides.new) fresh.add(nameOf(pod));
    const old = [...context.workload.oldPods, ...sides.old.map(nameOf)].filter((name) => !fresh.has(name));
    const values: string[] = [];
    let gap: Failed | undefined;
    for (const condition of conditions) {
      const query = source.provider.language.fill(condition.query, context.workload, { new: [...fresh], old });
      const series = await source.query(query);
      const reading = { condition, query, series };
      const failure = outOfBounds(reading, context);
      if (failure) return failure;
      gap ??= gapIn(reading, context, source.provider.title);
      values.push(
        `${rangeOf(series)} ${condition.wanted}${series.length > 1 ? ` in all ${series.length} series` : ''}`,
      );
    }
    if (!gap) answeredAt = performance.now();
    else if (performance.now() - answeredAt >= context.timeoutMs) return gap;
    if (!gap && ++readings >= options.checkMetricReadings && isHeld)
      return pass(`${readings} readings within bounds, the last: ${values.join(', ')}`);
    await sleep(Math.min(options.prometheusInterval, context.timeoutMs), null, { signal: context.signal });
  }
}

function outOfBounds({ condition, query, series }: Reading, context: VerifyContext): Failed | undefined {
  const broken = series.filter(({ value }) => !Number.isNaN(value) && !condition.holds(value));
  if (broken.length === 0) return undefined;
  const where = series.length > 1 ? ` in ${broken.length} of ${series.length} series` : '';
  return fail({
    reason: 'MetricOutOfBounds',
    message: `${condition.query} is ${rangeOf(broken)}${where}, and must be ${condition.wanted}`,
    hint: 'Fix the new version, or the bound if it is too tight.',
    logs: evidenceOf(query, broken),
    ...podAndNode(context.sides().new.find((pod) => broken.some(({ labels }) => labels.pod === nameOf(pod)))),
  });
}

/** A reading without a number is no answer. This is the failure that it becomes if it lasts. */
function gapIn({ condition, query, series }: Reading, context: VerifyContext, title: string): Failed | undefined {
  const undefinedOnes = series.filter(({ value }) => Number.isNaN(value));
  if (series.length > 0 && undefinedOnes.length === 0) return undefined;
  const [reason, state, hint] =
    series.length === 0
      ? ['MetricEmpty', 'has no result', `Check its names and labels, and that ${title} scrapes the new pods.`]
      : ['MetricNaN', 'is NaN', 'A ratio is NaN while there are no requests. Check that the new pods get traffic.'];
  context.warn(`${condition.query} ${state}; waiting for a number`);
  const message = `${condition.query} still ${state} after ${formatDuration(context.timeoutMs)}`;
  return fail({ reason, message, hint, logs: evidenceOf(query, undefinedOnes) });
}

function rangeOf(series: Series[]): string {
  const values = series.map(({ value }) => Number(value.toPrecision(6))).sort((a, b) => a - b);
  return [...new Set([values[0], values.at(-1)])].join(' to ');
}

function evidenceOf(query: string, series: Series[]): string[] {
  const lines = series.slice(0, MOST_SHOWN).map(({ labels, value }) => {
    const pairs = Object.entries(labels).map(([key, text]) => `${key}=${JSON.stringify(text)}`);
    return `{${pairs.join(', ')}} ${value}`;
  });
  return [`query: ${query}`, ...lines];
}
