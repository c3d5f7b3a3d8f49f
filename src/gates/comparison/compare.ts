import { setTimeout as sleep } from 'node:timers/promises';
import { nameOf } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { formatSelector } from '../../kube/selectors.js';
import { providerOf } from '../../metrics/registry.js';
import { MetricSource } from '../../metrics/source.js';
import { formatDuration } from '../../model/duration.js';
import { fail } from '../../model/reconcile-context.js';
import type { Failure } from '../../model/reconciler.js';
import { type BeforeContext, type Finding, pass, podAndNode, type VerifyContext } from '../gate.js';
import { evidenceOf, Prober, type Sample } from '../requests/prober.js';
import { formatShare, withoutQuery } from '../shared-options.js';
import type { CompareOptions } from './options.js';
import { type Comparison, type Counts, compareRates, plus, rateOf } from './sequential.js';
import { COUNTER_LABEL, Tally } from './tally.js';

const BATCH = 20;
const NONE: Counts = { requests: 0, errors: 0 };
/** Once the old pods have no traffic, they are judged by this much time before the release. */
const BASELINE_MS = 15 * 60_000;
/** A baseline is large enough once a version with the same counts would pass within this part of the margin. */
const BASELINE_SLACK = 0.6;

/** What the old pods have answered in this release, by the place of the path. It stands in for them once they are gone. */
function baselinesIn({ memory }: BeforeContext): Record<string, Counts> {
  memory.old ??= {};
  return memory.old as Record<string, Counts>;
}

function countsOf(samples: Sample[]): Counts {
  return { requests: samples.length, errors: samples.filter(({ fault }) => fault).length };
}

export async function measureOldPods(options: CompareOptions, context: BeforeContext): Promise<Finding> {
  const { client, workload } = context;
  const known = baselinesIn(context);
  const labelSelector = formatSelector(workload.selector);
  for (const [index, path] of options.checkHttp.entries()) {
    const deadline = performance.now() + context.timeoutMs;
    let counts = NONE;
    const pods = (await client.list('Pod', workload.namespace, { labelSelector })).filter(isReady);
    using prober = new Prober(options, context, () => pods);
    while (
      compareRates(counts, counts, options.compareMargin * BASELINE_SLACK) === 'undecided' &&
      performance.now() < deadline
    )
      counts = plus(counts, countsOf(await prober.send(path, BATCH)));
    known[index] = counts;
  }
  return pass(`the old pods fail ${Object.values(known).map(describeCounts).join(', ')}`);
}

/** Each path is compared by itself, with as many requests to each side. */
export async function compareByRequests(options: CompareOptions, context: VerifyContext): Promise<Finding> {
  const known = baselinesIn(context);
  const passed: string[] = [];
  for (const [index, path] of options.checkHttp.entries()) {
    const deadline = performance.now() + context.timeoutMs;
    using ofNew = new Prober(options, context, () => context.sides().new);
    using ofOld = new Prober(options, context, () => context.sides().old);
    const isSideBySide = context.sides().old.length > 0 && (context.weight < 100 || !known[index]);
    const samples: Sample[] = [];
    let old = isSideBySide ? NONE : (known[index] ?? NONE);
    let verdict: Comparison = 'undecided';
    while (verdict === 'undecided' && performance.now() < deadline) {
      const [fresh, others] = await Promise.all([ofNew.send(path, BATCH), ofOld.send(path, isSideBySide ? BATCH : 0)]);
      samples.push(...fresh);
      old = plus(old, countsOf(others));
      verdict = compareRates(countsOf(samples), old, options.compareMargin);
    }
    if (isSideBySide) known[index] = plus(known[index] ?? NONE, old);
    const evidence = { logs: evidenceOf(samples), ...podAndNode(samples.find(({ fault }) => fault)?.pod) };
    const counted = { fresh: countsOf(samples), old, what: ` for ${withoutQuery(path)}` };
    const finding = findingOf(verdict, counted, options, context, evidence);
    if (finding.state === 'failed') return finding;
    passed.push(finding.text);
  }
  return pass(passed.join('; '));
}

export function queryFor(options: CompareOptions, workload: BeforeContext['workload'], pods: string[]): string {
  const { union, fill } = providerOf(options).language;
  const counters = { requests: options.compareRequests.at(-1) ?? '', errors: options.compareErrors.at(-1) ?? '' };
  return fill(union(counters, COUNTER_LABEL), workload, { pods });
}

/** It goes on reading for as long as the step lasts, since more readings cost the test nothing. */
export async function compareByCounters(options: CompareOptions, context: VerifyContext): Promise<Finding> {
  const { workload, signal } = context;
  const source = new MetricSource(options, context);
  if (context.weight === 0) {
    await source.query();
    return pass(`${source.provider.title} answers; the versions are compared once the new pods have traffic`);
  }
  const sides = {
    new: { tally: new Tally(), pods: new Set<string>() },
    old: { tally: new Tally(), pods: new Set<string>() },
  };
  const isSideBySide = context.weight < 100 && context.sides().old.length > 0;
  if (!isSideBySide) {
    const start = Date.parse(context.release.startedAt);
    const query = queryFor(options, workload, workload.oldPods);
    for (const at of [start - BASELINE_MS, start]) sides.old.tally.add(await source.query(query, at));
  }
  const deadline = performance.now() + context.timeoutMs;
  let hasPassed = false;
  for (;;) {
    const now = context.sides();
    for (const side of isSideBySide ? (['new', 'old'] as const) : (['new'] as const)) {
      const { tally, pods } = sides[side];
      for (const pod of now[side]) pods.add(nameOf(pod));
      tally.add(await source.query(queryFor(options, workload, [...pods])));
    }
    const [fresh, old] = [sides.new.tally.counts, sides.old.tally.counts];
    const reading = compareRates(fresh, old, options.compareMargin);
    hasPassed ||= reading === 'not worse';
    if (reading === 'worse' || (now.isHeld && (hasPassed || performance.now() >= deadline))) {
      const unseen = (what: keyof Counts): boolean => !sides.new.tally.seen[what] && !sides.old.tally.seen[what];
      if (unseen('errors')) context.warn('--compare-errors matches no series, which counts as no errors');
      const logs = unseen('requests') ? ['--compare-requests matches no series'] : [];
      const verdict = reading === 'undecided' && hasPassed ? 'not worse' : reading;
      return findingOf(verdict, { fresh, old, what: '' }, options, context, { logs });
    }
    await sleep(Math.min(options.prometheusInterval, context.timeoutMs), null, { signal });
  }
}

function findingOf(
  verdict: Comparison,
  { fresh, old, what }: { fresh: Counts; old: Counts; what: string },
  { compareMargin }: CompareOptions,
  { timeoutMs }: VerifyContext,
  evidence: Partial<Failure>,
): Finding {
  const detail = `the new pods fail ${describeCounts(fresh)}${what}, the old ${describeCounts(old)}`;
  if (verdict === 'not worse') return pass(`not worse, within ${formatShare(compareMargin)}: ${detail}`);
  if (verdict === 'worse') {
    return fail({
      reason: 'WorseThanOld',
      message: 'the new version is worse than the old',
      detail,
      hint: 'Fix the new version, and release again.',
      ...evidence,
    });
  }
  return fail({
    reason: 'NotEnoughTraffic',
    message: `not enough traffic in ${formatDuration(timeoutMs)} to compare the versions`,
    detail,
    hint: 'Raise --check-timeout, the weight or --compare-margin.',
    ...evidence,
  });
}

function describeCounts(counts: Counts): string {
  return `${counts.errors} of ${counts.requests} requests (${formatShare(rateOf(counts))})`;
}
