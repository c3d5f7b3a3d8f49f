import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { Fence } from '../kube/connection.js';
import { ApiError, hasStatus, messageOf, Unreachable } from '../kube/errors.js';
import type { Mirror } from '../kube/mirror.js';
import { perform, type Write } from '../kube/writes.js';
import type { Failed, Failure, Goal, Member, Memory, Observed, Progress, Summary, Waiting } from '../member/member.js';
import { formatDuration } from '../plan/duration.js';
import { Refusal } from '../refusal.js';
import type { ReleaseEvent } from './events.js';
import { lastLogLines } from './evidence.js';
import { type Lock, LockLost } from './lock.js';
import { Patience } from './patience.js';
import { isGoingBack, RecordLost, type ReleaseRecord, type ReleaseState } from './record.js';
import { reasonFor } from './result.js';
import type { Session } from './session.js';

const WRITES_AT_ONCE = 16;
/** Events that arrive together are decided on together. */
const GATHER_MS = 5;

export const INTERRUPTED: Failure = { reason: 'Interrupted', message: 'the release was interrupted' };

/** Where a run stopped. `stuck` is a rollback that could not end. */
export type Stop =
  { at: 'end' | 'pause' | 'halt' | 'restored'; obstacle?: undefined } | { at: 'stuck'; obstacle: Failure };

interface Seat {
  member: Member;
  memory: Memory;
  /** Its entry in the record. */
  stored: { memory: unknown };
}

/** The only writer: it asks the members what comes next, saves their intent, and then acts on it. */
export class Runner {
  /** With the log lines, which the record does not keep. */
  failure?: Failure;
  private readonly seats: Seat[];
  private readonly state: ReleaseState;
  private readonly told = new Set<string>();
  private readonly rejections: Record<string, string> = {};
  /** Pending while a failure's log is fetched. Later events queue behind it. */
  private evidence: Promise<void> = Promise.resolve();

  constructor(
    private readonly session: Session,
    private readonly record: ReleaseRecord,
    private readonly lock: Lock,
    private readonly mirror: Mirror,
    members: Member[],
  ) {
    this.state = record.state;
    this.failure = record.state.failure;
    this.seats = members.flatMap((member, index) => {
      const stored = record.state.members[index];
      return stored ? [{ member, stored, memory: { saved: stored.memory, stopwatches: {} } }] : [];
    });
  }

  /** Goes on in the record's direction, passing as many pauses as it is allowed. */
  async run(pausesToPass: number): Promise<Stop> {
    try {
      const stop = (isGoingBack(this.state) ? undefined : await this.goForward(pausesToPass)) ?? (await this.goBack());
      if (stop.at === 'end' || stop.at === 'restored') await this.record.delete(this.lock.fence);
      return stop;
    } finally {
      await this.evidence;
    }
  }

  summaries(): Summary[] {
    return this.seats.map(({ member, memory }) => member.summarize(this.observed(), memory));
  }

  /** Returns nothing if the release has to be rolled back. */
  private async goForward(pausesToPass: number): Promise<Stop | undefined> {
    const { state } = this;
    state.phase = 'running';
    let passes = pausesToPass;
    for (const [place, step] of state.plan.entries()) {
      if (place < state.place || (step.kind === 'pause' && passes-- > 0)) continue;
      state.place = place;
      this.emit({ type: 'step', number: place + 1, of: state.plan.length, step });
      const failure = await this.pursue(step, this.session.signal).catch(asFailure);
      if (failure) return this.turnBack(failure);
      if (step.kind === 'pause') return this.rest('paused', 'pause');
    }
    return { at: 'end' };
  }

  private async turnBack(failure: Failure): Promise<Stop | undefined> {
    if (failure === INTERRUPTED) {
      this.state.phase = 'aborting';
      this.failure = failure;
      return undefined;
    }
    this.state.failure = this.failure = failure;
    this.evidence = lastLogLines(this.session.client, this.session.namespace, failure).then((logs) => {
      this.failure = { ...failure, logs };
      this.session.emit({ type: 'failure', failure: this.failure });
    });
    if (!this.state.settings.rollback) return this.rest('halted', 'halt');
    this.state.phase = 'failing';
    return undefined;
  }

  private async rest(phase: 'paused' | 'halted', at: 'pause' | 'halt'): Promise<Stop> {
    this.state.phase = phase;
    await this.save();
    return { at };
  }

  /** A rollback is not interrupted: it is what an interruption asks for. */
  private async goBack(): Promise<Stop> {
    this.emit({ type: 'rollback' });
    const goal: Goal = { kind: 'restore', ending: this.state.failure ? 'failed' : 'aborted' };
    const obstacle = await this.pursue(goal, new AbortController().signal);
    if (!obstacle) return { at: 'restored' };
    await this.save();
    return { at: 'stuck', obstacle };
  }

  /** Runs until every member has reached the goal, or one has failed. */
  private async pursue(goal: Goal, interrupt: AbortSignal): Promise<Failure | undefined> {
    const patience = new Patience(this.state.settings.timeout, () => this.clock());
    const wake = AbortSignal.any([interrupt, this.lock.lost]);
    for (const seat of this.seats) seat.memory.stopwatches = {};
    let isFresh = false;
    let repeats = { writes: '', count: 0 };
    for (;;) {
      this.lock.lost.throwIfAborted();
      if (interrupt.aborted) return INTERRUPTED;
      const { failed, waits, writes, wakeAt } = this.ask(goal, patience);
      if (failed && (isFresh || !failed.byTheClock)) return failed.failure;

      const isReached = !failed && waits.length === 0 && writes.length === 0;
      const untilTimeout = patience.untilTimeout(waits);
      const untilDoubt = patience.untilDoubt(waits);
      // A silent watch looks like pods that stay ready, or stay blocked. No verdict by the clock rests on one.
      if (isReached && (isFresh || goal.kind !== 'verify')) return undefined;
      if (untilTimeout <= 0 && isFresh) return timedOut(waits, this.state.settings.timeout);
      isFresh = failed !== undefined || isReached || untilTimeout <= 0 || untilDoubt <= 0;
      if (isFresh) {
        await this.mirror.refresh(isReached ? ['Deployment', 'Pod', 'Service'] : undefined);
        patience.checked();
        for (const { workload, why, routine } of waits) if (routine) this.tellOnce({ type: 'waiting', workload, why });
        continue;
      }

      // Before a long wait too: a later run must know that our last write landed, to tell it from an undo.
      if (writes.length > 0 || waits.some(({ on }) => on !== 'controller')) await this.save();
      if (writes.length === 0) {
        await this.mirror.changed(Math.min(untilTimeout, untilDoubt, wakeAt - performance.now()), wake);
        await sleep(GATHER_MS);
        continue;
      }
      // Something may undo each write as it lands, and that must not become a flood of requests.
      const signature = writes.map(({ verb, object }) => `${verb} ${object.metadata.name} ${waits[0]?.why}`).join();
      repeats = { writes: signature, count: repeats.writes === signature ? repeats.count + 1 : 0 };
      await this.act(writes, interrupt);
      if (repeats.count > 4) await sleep(Math.min(2000, 50 * repeats.count));
    }
  }

  private ask(goal: Goal, patience: Patience): { failed?: Failed; waits: Wait[]; writes: Write[]; wakeAt: number } {
    const observed = this.observed();
    const now = performance.now();
    const turns = this.seats.map((seat): [string, Progress] => {
      const progress = seat.member.next(goal, observed, seat.memory, now);
      seat.memory = progress.memory;
      seat.stored.memory = progress.memory.saved;
      return [seat.member.title, progress];
    });
    const waits: Wait[] = [];
    let failed: Failed | undefined;
    for (const [workload, { obstacle, notices }] of turns) {
      for (const notice of notices) this.tellOnce({ type: 'notice', workload, ...notice });
      if (obstacle?.state === 'failed') failed ??= { ...obstacle, failure: { ...obstacle.failure, workload } };
      if (obstacle?.state !== 'waiting') continue;
      waits.push({ ...obstacle, workload });
      const isNews = patience.note(`${workload} ${obstacle.why}`);
      if (isNews && !obstacle.routine) this.emit({ type: 'waiting', workload, why: obstacle.why });
    }
    const wakeAt = Math.min(...turns.map(([, progress]) => progress.wakeAt ?? Number.POSITIVE_INFINITY));
    return { failed, waits, writes: turns.flatMap(([, progress]) => progress.writes), wakeAt };
  }

  /** Every write has ended, one way or the other, when this returns: a rollback must not race one. */
  private async act(writes: Write[], interrupt: AbortSignal): Promise<void> {
    // Traffic moves at once. Anything else could delete the pod whose log is being read.
    if (writes.some(({ object }) => object.kind !== 'Service')) await this.evidence;
    const errors: unknown[] = [];
    const attempt = async (write: Write): Promise<void> => {
      const { verb, object } = write;
      this.session.client.connection.log.info({ verb, kind: object.kind, name: object.metadata.name }, 'write');
      await perform(write, this.session.client, this.mirror, { fence: this.fenceFor(interrupt) }).catch(
        (error: unknown) => {
          if (write.verb === 'create' && write.optional && hasStatus(error, 400, 403, 422))
            this.rejections[object.metadata.name] = error.message;
          else errors.push(error);
        },
      );
    };
    await pMap(writes, attempt, { concurrency: WRITES_AT_ONCE });
    if (errors.length === 0) return;
    // A write that was given up on may have landed all the same.
    if (!errors.some((error) => error instanceof Unreachable || error instanceof LockLost)) await this.mirror.refresh();
    if (!interrupt.aborted) throw errors[0];
  }

  /** A write that keeps failing while the lock can be renewed is no outage, but something like a webhook that is down. */
  private fenceFor(interrupt: AbortSignal): Fence {
    const { blockedTimeout, timeout } = this.state.settings;
    const began = this.clock();
    return async (lastError) => {
      await this.lock.fence();
      const hasLasted = lastError instanceof ApiError && this.clock() - began > Math.min(blockedTimeout, timeout / 2);
      if (hasLasted || (lastError && interrupt.aborted)) throw new Refusal('Rejected', messageOf(lastError));
    };
  }

  /** Stands still while the API server is away. */
  private clock(): number {
    return performance.now() - this.lock.outageMs;
  }

  private async save(): Promise<void> {
    await this.record.save(this.lock.fence).catch((error: unknown) => {
      if (!(isGoingBack(this.state) && error instanceof RecordLost)) throw error;
    });
  }

  private observed(): Observed {
    return { ...this.mirror.snapshot(), rejections: this.rejections };
  }

  private tellOnce(event: ReleaseEvent): void {
    const text = JSON.stringify(event);
    if (!this.told.has(text)) this.emit(event);
    this.told.add(text);
  }

  private emit(event: ReleaseEvent): void {
    void this.evidence.then(() => this.session.emit(event));
  }
}

type Wait = Waiting & { workload: string };

function timedOut(waits: Wait[], timeoutMs: number): Failure {
  const wait = waits.find(({ ifStuck }) => ifStuck) ?? waits.find(({ on }) => on !== 'timer');
  const silence = `no progress for ${formatDuration(timeoutMs)}`;
  const { ifStuck, why = 'writing', workload } = wait ?? {};
  if (ifStuck) return { ...ifStuck, workload, message: `${ifStuck.message} (${silence})` };
  return {
    reason: 'Timeout',
    workload,
    message: `${silence}: ${why}`,
    hint: "See the pods' events. If they are only slow, raise --timeout.",
  };
}

/** Without the lock or the cluster no rollback can be made. Any other error, a bug included, gets one. */
function asFailure(error: unknown): Failure {
  if (error instanceof LockLost || error instanceof Unreachable) throw error;
  return { reason: error instanceof RecordLost ? 'ChangedByOthers' : reasonFor(error), message: messageOf(error) };
}
