import type { Mirror } from '../kube/mirror.js';
import type { Write } from '../kube/writes.js';
import type { Account, Entry, Failed, Goal, Member, Memory, Notice, Observed, Waiting } from '../member/member.js';

export type Wait = Waiting & { workload: string; namespace: string };

/** What all members together make of one moment. */
export interface Round {
  failed?: Failed;
  waits: Wait[];
  writes: Write[];
  notices: (Notice & { workload: string })[];
  wakeAt: number;
}

export type Accounted = Account & { title: string; entry: Entry };

export interface Terms {
  awaitsGates?: boolean;
  /** Ask only the members that come before the workloads. */
  beforeWorkloads?: boolean;
}

interface Seat {
  member: Member;
  memory: Memory;
  /** In the record, which is where its memory is saved. */
  entry: Entry;
}

/** The members of a release, each with its memory. */
export class Seats {
  private readonly seats: Seat[];

  constructor(
    members: Member[],
    entries: Entry[],
    private readonly mirror: Mirror,
    private readonly rejections: Readonly<Record<string, string>>,
  ) {
    this.seats = members.flatMap((member, index) => {
      const entry = entries[index];
      return entry ? [{ member, entry, memory: { saved: entry.memory, stopwatches: {} } }] : [];
    });
  }

  resetStopwatches(): void {
    for (const seat of this.seats) seat.memory.stopwatches = {};
  }

  /** Asks wave after wave, up to the first that has not reached the goal. */
  ask(goal: Goal, { awaitsGates, beforeWorkloads }: Terms = {}): Round {
    const observe = this.observer(awaitsGates);
    const now = performance.now();
    const waveOf = ({ member, memory }: Seat): number => member.wave?.(goal, memory) ?? 0;
    const round: Round = { waits: [], writes: [], notices: [], wakeAt: Number.POSITIVE_INFINITY };
    const waveAfter = (last: number): number => Math.min(...this.seats.map(waveOf).filter((wave) => wave > last));
    const end = beforeWorkloads ? 0 : Number.POSITIVE_INFINITY;
    for (let wave = waveAfter(Number.NEGATIVE_INFINITY); wave < end; wave = waveAfter(wave)) {
      for (const seat of this.seats.filter((each) => waveOf(each) === wave)) {
        const { title: workload, namespace } = seat.member;
        const { obstacle, writes, notices, memory, wakeAt } = seat.member.next(
          goal,
          observe(namespace),
          seat.memory,
          now,
        );
        seat.memory = memory;
        seat.entry.memory = memory.saved;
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

  accounts(): Accounted[] {
    const observe = this.observer();
    return this.seats.map(({ member, memory, entry }) => ({
      ...member.account(observe(member.namespace), memory),
      title: member.title,
      entry,
    }));
  }

  /** Takes one snapshot of each namespace, however many members ask. */
  private observer(awaitsGates?: boolean): (namespace: string) => Observed {
    const taken = new Map<string, Observed>();
    return (namespace) => {
      const observed = taken.get(namespace) ?? {
        ...this.mirror.snapshot(namespace),
        read: this.mirror.read,
        rejections: this.rejections,
        awaitsGates,
      };
      taken.set(namespace, observed);
      return observed;
    };
  }
}
