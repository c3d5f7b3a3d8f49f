import { setMaxListeners } from 'node:events';
import { MetricSource } from '../../metrics/source.js';
import { formatDuration } from '../../model/duration.js';
import { fail } from '../../model/reconcile-context.js';
import { type Finding, pass, type VerifyContext } from '../gate.js';
import { checksOf } from '../requests/check.js';
import { counterSource } from './by-counters.js';
import { requestSource } from './by-requests.js';
import { type Answers, errorJudge, type Judge, latencyJudge, type Sides } from './judges.js';
import { type CompareOptions, subjectsOf, warmUpOf } from './options.js';
import type { Source } from './source.js';

export { queryFor } from './by-counters.js';
export { measureOldPods } from './by-requests.js';

const FAILURES = {
  errors: { reason: 'WorseThanOld', message: 'the new version is worse than the old' },
  latency: { reason: 'SlowerThanOld', message: 'the new version is slower than the old' },
};

/** Each check, and the counters, are judged by themselves and side by side. The first that fails ends the others. */
export async function compareVersions(options: CompareOptions, given: VerifyContext): Promise<Finding> {
  const over = new AbortController();
  const context = { ...given, signal: AbortSignal.any([given.signal, over.signal]) };
  setMaxListeners(0, context.signal);
  const { byRequests, byCounters } = subjectsOf(options);
  const hasTraffic = context.weight > 0;
  if (byCounters.length > 0 && !hasTraffic) await new MetricSource(options, context).query();
  const sources = [
    ...checksOf(options).map((check, index) => requestSource(check, index, byRequests, options, context)),
    ...(hasTraffic ? [counterSource(byCounters, options, context)] : []),
  ].filter(({ subjects }) => subjects.length > 0);
  if (sources.length === 0)
    return pass(
      hasTraffic
        ? 'latency was compared while the old pods served'
        : 'the metrics answer; the versions are compared once the new pods have traffic',
    );

  const shown = sources.map((): string[] => []);
  const showOwn = (at: number) => (lines: string[]) => context.show(Object.assign(shown, { [at]: lines }).flat());
  const findings = sources.map((source, at) => judge(source, options, { ...context, show: showOwn(at) }));
  const firstFailure = new Promise<Finding>((resolve, reject) => {
    for (const finding of findings) finding.then((found) => found.state === 'failed' && resolve(found), reject);
  });
  const joined = (all: Finding[]): Finding =>
    all.find(({ state }) => state === 'failed') ??
    pass(all.flatMap((each) => ('text' in each ? each.text : [])).join('; '));
  return Promise.race([firstFailure, Promise.all(findings).then(joined)]).finally(() => over.abort());
}

async function judge(source: Source, options: CompareOptions, context: VerifyContext): Promise<Finding> {
  const { isRepeat, timeoutMs } = context;
  const judges = source.subjects.map((subject) =>
    subject === 'errors'
      ? errorJudge(options.compareMargin, isRepeat)
      : latencyJudge(options.compareLatencyMargin, isRepeat),
  );
  const withoutColdPods = warmUp(warmUpOf(options, context), context);
  const deadline = performance.now() + timeoutMs;
  const open = new Set(judges);
  let worse: Judge | undefined;
  for await (const window of source.windows) {
    const counted = window && withoutColdPods(window);
    for (const each of judges) {
      if (counted) each.add(counted);
      if (each.test.answer === 'not worse') open.delete(each);
    }
    context.show(
      judges.flatMap((each) => [
        describeProgress(each, source, open.has(each)),
        ...each.evidence().map((line) => `  ${line}`),
      ]),
    );
    worse = judges.find(({ test }) => test.answer === 'worse');
    const mayEnd = !source.readsOn || context.sides().isHeld;
    if (worse || (mayEnd && (open.size === 0 || performance.now() >= deadline))) break;
  }
  const evidence = source.finish();
  const figuresOf = (each: Judge): string => each.evidence().join(`${source.title}, `);
  if (worse) {
    const hint = 'Fix the new version, and release again.';
    return fail({
      ...FAILURES[worse.subject],
      detail: figuresOf(worse),
      hint,
      ...(worse.subject === 'errors' && evidence),
    });
  }
  const [undecided] = open;
  if (undecided) {
    return fail({
      reason: 'NotEnoughTraffic',
      message: `not enough traffic in ${formatDuration(timeoutMs)} to compare the versions`,
      detail: figuresOf(undecided),
      hint: 'The difference may be close to the margin. Raise --check-timeout, the weight or the margin.',
      ...evidence,
      logs: [describeProgress(undecided, source, true), ...(evidence.logs ?? [])],
    });
  }
  for (const each of judges) context.tell(figuresOf(each));
  return pass(judges.map(({ verdict }) => verdict + source.title).join('; '));
}

function describeProgress({ subject, test, verdict }: Judge, { title }: Source, isOpen: boolean): string {
  const [toPass, toFail] = [test.progress.pass, test.progress.fail].map((share) => Math.floor(100 * share));
  return `${subject}${title}: ${isOpen ? `${toPass}% of the way to a pass` : verdict}, ${toFail}% of the way to a fail`;
}

/** Takes the latency out for a new pod that has not been judged for long enough, at this step or an earlier one. */
function warmUp(ms: number, context: VerifyContext): (window: Sides<Answers>) => Sides<Answers> {
  const memory: { warm?: string[] } = context.memory;
  const since = new Map(memory.warm?.map((pod) => [pod, Number.NEGATIVE_INFINITY]));
  let began = performance.now();
  return (window) => {
    for (const pod of window.fresh.keys()) since.set(pod, since.get(pod) ?? began);
    const warm = [...window.fresh.keys()].filter((pod) => began - (since.get(pod) ?? began) >= ms);
    began = performance.now();
    if (warm.length > 0) memory.warm = warm;
    const fresh = [...window.fresh].map(
      ([pod, answers]) => [pod, warm.includes(pod) ? answers : { counts: answers.counts }] as const,
    );
    return { ...window, fresh: new Map(fresh) };
  };
}
