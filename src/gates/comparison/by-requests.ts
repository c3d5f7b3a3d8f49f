/** The evidence of our own requests, sent to both versions side by side. */
import { setTimeout as sleep } from 'node:timers/promises';
import { groupBy } from '../../group-by.js';
import { nameOf } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { formatSelector } from '../../kube/selectors.js';
import type { Failure } from '../../model/reconciler.js';
import { type BeforeContext, type Finding, pass, podAndNode, type VerifyContext } from '../gate.js';
import type { Check } from '../requests/check.js';
import { evidenceOf, Prober, type Sample } from '../requests/prober.js';
import { formatShare } from '../shared-options.js';
import { type Counts, NONE, rateOf, standardErrorOf, sumOf } from './counts.js';
import { type Histogram, histogramOf } from './histogram.js';
import type { Answers, Judge } from './judges.js';
import { type CompareOptions, windowOf } from './options.js';
import { FEWEST_REQUESTS, type Source } from './source.js';

const BATCH = 20;
/** To each new pod in a window, up to four pods, and as many to the old side. Every third window gets that many more. */
const REQUESTS = { perPod: 100, mostPods: 4 };
/** The old pods are measured until the margin is this many standard errors, and there is enough for a percentile. */
const BASELINE = { standardErrors: 5, fewest: 200 };

/** What the old pods have answered in this release, by the place of the check. It stands in for them once they are gone. */
interface Memory {
  old?: Record<string, Counts>;
  /** Until latency has been compared side by side, which no later comparison with this could better. */
  oldLatency?: Record<string, Histogram | undefined>;
}

function answersOf(samples: Sample[]): Required<Answers> {
  return {
    counts: { requests: samples.length, errors: samples.filter(({ fault }) => fault).length },
    latency: histogramOf(samples.map(({ ms }) => ms / 1000)),
  };
}

function byPod(samples: Sample[]): Map<string, Answers> {
  return new Map(groupBy(samples, ({ pod }) => nameOf(pod)).map((own) => [nameOf(own[0].pod), answersOf(own)]));
}

export async function measureOldPods(
  checks: Check[],
  options: CompareOptions,
  context: BeforeContext,
): Promise<Finding> {
  const { client, workload } = context;
  const memory: Memory = context.memory;
  const labelSelector = formatSelector(workload.selector);
  const texts: string[] = [];
  for (const [index, check] of checks.entries()) {
    const deadline = performance.now() + context.timeoutMs;
    const pods = (await client.list('Pod', workload.namespace, { labelSelector })).filter(isReady);
    using prober = new Prober(check, context, () => pods);
    const samples: Sample[] = [];
    let counts = NONE;
    const isVague = (): boolean =>
      options.compare && BASELINE.standardErrors * standardErrorOf(counts) > options.compareMargin;
    while ((counts.requests < BASELINE.fewest || isVague()) && performance.now() < deadline) {
      const batch = await prober.send(BATCH);
      samples.push(...batch);
      counts = sumOf([counts, answersOf(batch).counts]);
    }
    memory.old = { ...memory.old, [index]: counts };
    if (options.compareLatency) memory.oldLatency = { ...memory.oldLatency, [index]: answersOf(samples).latency };
    texts.push(`${counts.errors} of ${counts.requests} requests (${formatShare(rateOf(counts))})`);
  }
  return pass(`the old pods fail ${texts.join(', ')}`);
}

export function requestSource(
  check: Check,
  index: number,
  subjects: Judge['subject'][],
  options: CompareOptions,
  context: VerifyContext,
): Source {
  const memory: Memory = context.memory;
  const known = { counts: memory.old?.[index], latency: memory.oldLatency?.[index] };
  const isSideBySide = context.sides().old.length > 0 && (context.weight < 100 || !known.counts);
  const windowMs = windowOf(options, context);
  const failed: Sample[] = [];
  let ofOldPods = NONE;

  async function* windows(): Source['windows'] {
    using toNew = new Prober(check, context, () => context.sides().new);
    using toOld = new Prober(check, context, () => context.sides().old);
    for (let number = 0; ; number++) {
      const pods = Math.max(1, Math.min(REQUESTS.mostPods, context.sides().new.length));
      const wanted = REQUESTS.perPod * pods * (1 + Math.floor(number / 3));
      const [began, fresh, old] = [performance.now(), [] as Sample[], [] as Sample[]];
      while (fresh.length < FEWEST_REQUESTS || (fresh.length < wanted && performance.now() - began < windowMs)) {
        const batches = await Promise.all([toNew.send(BATCH), toOld.send(isSideBySide ? BATCH : 0)]);
        fresh.push(...batches[0]);
        old.push(...batches[1]);
        // A burst would fill a window that is sent all at once.
        await sleep(Math.max(0, began + (windowMs * fresh.length) / wanted - performance.now()), null, {
          signal: context.signal,
        });
      }
      failed.push(...fresh.filter(({ fault }) => fault));
      ofOldPods = sumOf([ofOldPods, answersOf(old).counts]);
      yield { fresh: byPod(fresh), old: isSideBySide ? [...byPod(old).values()] : [known], isBaseline: !isSideBySide };
    }
  }
  return {
    title: ` for ${check.title}`,
    subjects: subjects.filter((subject) => subject === 'errors' || isSideBySide || known.latency || !known.counts),
    windows: windows(),
    finish(): Partial<Failure> {
      if (isSideBySide) memory.old = { ...memory.old, [index]: sumOf([known.counts ?? NONE, ofOldPods]) };
      if (isSideBySide) delete memory.oldLatency?.[index];
      return { logs: evidenceOf(failed), ...podAndNode(failed[0]?.pod) };
    },
  };
}
