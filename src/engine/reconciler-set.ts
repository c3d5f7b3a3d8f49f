import type { Cache } from '../kube/cache.js';
import type { Write } from '../kube/writes.js';
import {
  type Failed,
  type Goal,
  type Memory,
  type Notice,
  type Observed,
  type Reconciler,
  type RecordEntry,
  type Report,
  WAVES,
  type Waiting,
} from '../model/reconciler.js';

export type Wait = Waiting & { workload: string; namespace: string };

/** What all reconcilers together make of one moment. */
export interface Round {
  failed?: Failed;
  waits: Wait[];
  writes: Write[];
  notices: (Notice & { workload: string })[];
  wakeAt: number;
}

export type Reported = Report & { title: string; entry: RecordEntry };

export interface RoundOptions extends Pick<Observed, 'awaitsGates' | 'isWatched' | 'isHurried'> {
  /** The release has changed nothing yet, and must not. */
  asksNone?: boolean;
  /** Ask only the reconcilers that come before the workloads. */
  beforeWorkloads?: boolean;
  /** Ask for what is left to do once the release has succeeded. */
  finalizes?: boolean;
}

interface Tracked {
  reconciler: Reconciler;
  memory: Memory;
  /** In the record, which is where its memory is saved. */
  entry: RecordEntry;
}

/** The reconcilers of a release, each with its memory. */
export class ReconcilerSet {
  private readonly all: Tracked[];

  constructor(
    reconcilers: Reconciler[],
    entries: RecordEntry[],
    private readonly cache: Cache,
    private readonly rejections: Readonly<Record<string, string>>,
  ) {
    this.all = reconcilers.flatMap((reconciler, index) => {
      const entry = entries[index];
      return entry ? [{ reconciler, entry, memory: { saved: entry.memory, stopwatches: {} } }] : [];
    });
  }

  get haveFinalWork(): boolean {
    return this.all.some(({ reconciler }) => reconciler.finalize);
  }

  resetStopwatches(): void {
    for (const tracked of this.all) tracked.memory.stopwatches = {};
  }

  /** Asks wave after wave, up to the first that has not reached the goal. */
  ask(goal: Goal, options: RoundOptions = {}): Round {
    const { beforeWorkloads, finalizes, asksNone } = options;
    const observe = this.observer(options);
    const now = performance.now();
    const waveOf = ({ reconciler, memory }: Tracked): number => reconciler.wave?.(goal, memory) ?? WAVES.workloads;
    const round: Round = { waits: [], writes: [], notices: [], wakeAt: Number.POSITIVE_INFINITY };
    if (asksNone) {
      this.cache.snapshot();
      return round;
    }
    const waveAfter = (last: number): number => Math.min(...this.all.map(waveOf).filter((wave) => wave > last));
    const end = beforeWorkloads ? WAVES.workloads : Number.POSITIVE_INFINITY;
    for (let wave = waveAfter(Number.NEGATIVE_INFINITY); wave < end; wave = waveAfter(wave)) {
      for (const tracked of this.all.filter((each) => waveOf(each) === wave)) {
        const { reconciler } = tracked;
        const { title: workload, namespace } = reconciler;
        const progress = finalizes
          ? reconciler.finalize?.(observe(namespace), tracked.memory, now)
          : reconciler.reconcile(goal, observe(namespace), tracked.memory, now);
        if (!progress) continue;
        const { obstacle, writes, notices, memory, wakeAt } = progress;
        tracked.memory = memory;
        tracked.entry.memory = memory.saved;
        round.notices.push(...notices.map((notice) => ({ workload, ...notice })));
        round.wakeAt = Math.min(round.wakeAt, wakeAt ?? round.wakeAt);
        if (obstacle?.state === 'failed')
          round.failed ??= { ...obstacle, failure: { ...obstacle.failure, workload, namespace } };
        else round.writes.push(...writes);
        if (obstacle?.state === 'waiting') round.waits.push({ ...obstacle, workload, namespace });
      }
      if (round.failed || round.waits.length > 0 || round.writes.length > 0) break;
    }
    return round;
  }

  reports(): Reported[] {
    const observe = this.observer();
    return this.all.map(({ reconciler, memory, entry }) => ({
      ...reconciler.report(observe(reconciler.namespace), memory),
      title: reconciler.title,
      entry,
    }));
  }

  /** Takes one snapshot of each namespace, however many reconcilers ask. */
  private observer({ awaitsGates, isWatched, isHurried }: RoundOptions = {}): (namespace: string) => Observed {
    const taken = new Map<string, Observed>();
    const observe = (namespace: string): Observed => {
      const observed = taken.get(namespace) ?? {
        ...this.cache.snapshot(namespace),
        read: this.cache.read,
        rejections: this.rejections,
        ...{ awaitsGates, isWatched, isHurried },
      };
      taken.set(namespace, observed);
      return observed;
    };
    const isOverruled = this.all.some(({ reconciler, memory }) =>
      reconciler.isOverruled?.(observe(reconciler.namespace), memory),
    );
    return isOverruled ? (namespace) => ({ ...observe(namespace), isOverruled }) : observe;
  }
}
