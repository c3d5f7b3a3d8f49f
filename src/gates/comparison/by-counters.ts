/** The evidence of real traffic: counters and histograms, read from a metric provider. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pod } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { statusesOf } from '../../kube/pods.js';
import type { Series } from '../../metrics/provider.js';
import { providerOf } from '../../metrics/registry.js';
import { MetricSource } from '../../metrics/source.js';
import type { Failure } from '../../model/reconciler.js';
import type { BeforeContext, VerifyContext } from '../gate.js';
import type { Answers, Judge } from './judges.js';
import { type CompareOptions, countersOf, windowOf } from './options.js';
import { FEWEST_REQUESTS, type Source } from './source.js';
import { answersByPod, COUNTER_LABEL, type Restarts, risesBetween, Tally } from './tally.js';

/** Once the old pods have no traffic, they are judged by this much time before the release. */
const BASELINE_MS = 15 * 60_000;
const FLAGS = { requests: '--compare-requests', errors: '--compare-errors', buckets: '--compare-histogram' };

export function queryFor(options: CompareOptions, workload: BeforeContext['workload'], pods: string[]): string {
  const { counters, fill } = providerOf(options).language;
  return fill(counters?.union(countersOf(options), COUNTER_LABEL) ?? '', workload, { pods });
}

export function counterSource(subjects: Judge['subject'][], options: CompareOptions, context: VerifyContext): Source {
  const { workload, signal } = context;
  const provider = new MetricSource(options, context);
  const unseen = new Set(Object.keys(countersOf(options)) as (keyof typeof FLAGS)[]);
  const read = async (pods: Restarts, at?: number): Promise<Series[]> => {
    const reading = await provider.query(queryFor(options, workload, [...pods.keys()]), at);
    for (const { labels } of reading) unseen.delete(labels[COUNTER_LABEL] as keyof typeof FLAGS);
    return reading;
  };
  const readBaseline = async (): Promise<Answers[]> => {
    const [pods, start] = [new Map(workload.oldPods.map((name) => [name, 0])), Date.parse(context.release.startedAt)];
    return [
      ...answersByPod(risesBetween(await read(pods, start - BASELINE_MS), await read(pods, start)), pods).values(),
    ];
  };

  async function* windows(): Source['windows'] {
    const baseline = context.weight < 100 && context.sides().old.length > 0 ? undefined : await readBaseline();
    const [fresh, old] = [new Side(), new Side()];
    for (let began = performance.now(); ; ) {
      const now = context.sides();
      await Promise.all([fresh.follow(now.new, read), baseline ?? old.follow(now.old, read)]);
      const window = { fresh: fresh.answers, old: baseline ?? [...old.answers.values()], isBaseline: !!baseline };
      const isOver =
        performance.now() - began >= windowOf(options, context) &&
        [[...window.fresh.values()], window.old].every(hasEnough);
      if (isOver) [began, fresh.rises, old.rises] = [performance.now(), [], []];
      yield isOver ? window : undefined;
      await sleep(Math.min(options.prometheusInterval, context.timeoutMs), null, { signal });
    }
  }
  return {
    ...{ title: '', subjects, windows: windows(), readsOn: true },
    finish(): Partial<Failure> {
      if (unseen.delete('errors')) context.warn(`${FLAGS.errors} matches no series, which counts as no errors`);
      return { logs: [...unseen].map((key) => `${FLAGS[key]} matches no series`) };
    },
  };
}

function hasEnough(pods: Answers[]): boolean {
  const requestsOf = ({ counts, latency }: Answers): number => Math.max(counts?.requests ?? 0, latency?.requests ?? 0);
  return pods.reduce((sum, each) => sum + requestsOf(each), 0) >= FEWEST_REQUESTS;
}

/** One version. A pod that has been replaced still counts for it. */
class Side {
  /** Since the window began. */
  rises: Series[] = [];
  private readonly pods: Restarts = new Map();
  private readonly tally = new Tally();

  get answers(): Map<string, Answers> {
    return answersByPod(this.rises, this.pods);
  }

  async follow(pods: Pod[], read: (pods: Restarts) => Promise<Series[]>): Promise<void> {
    for (const pod of pods)
      this.pods.set(
        nameOf(pod),
        statusesOf(pod).reduce((sum, each) => sum + each.restartCount, 0),
      );
    this.rises = this.rises.concat(
      this.tally.add(await read(this.pods), this.pods).filter(({ value, labels }) => value > 0 || labels.le),
    );
  }
}
