import { setTimeout as sleep } from 'node:timers/promises';
import type { Cache } from '../kube/cache.js';
import { messageOf, Unreachable } from '../kube/errors.js';
import { lastLogLines } from '../kube/logs.js';
import { onlyMovesTraffic } from '../kube/writes.js';
import type { ReleaseEvent } from '../model/events.js';
import type { Failure, Goal, Reconciler } from '../model/reconciler.js';
import { reasonFor } from '../model/result.js';
import { describeStep, isIdleAt, type Step, verify } from '../model/steps.js';
import { keepFailedPod } from '../services/isolation.js';
import { type Lock, LockLost } from '../store/lock.js';
import { RecordLost, type ReleaseRecord } from '../store/record.js';
import { isGoingBack, type ReleaseState } from '../store/state.js';
import { GateScheduler, type Gating } from './gates/scheduler.js';
import { ReconcilerSet, type Round, type RoundOptions } from './reconciler-set.js';
import type { Session } from './session.js';
import { countdownOf, describeWaits, ProgressDeadline, timedOut } from './waits.js';
import { Writer } from './writer.js';

/** Events that arrive together are decided on together. */
const GATHER_MS = 5;
/** A round costs as much as there are pods, and so do the events. Resting in proportion keeps the product linear. */
const REST_PER_WORK = 10;
const LONGEST_REST_MS = 200;

export const INTERRUPTED: Failure = { reason: 'Interrupted', message: 'the release was interrupted' };

/** Where a run stopped. `stuck` is a rollback that could not end, and `unpruned` a release whose last work could not. */
export type Stop =
  { at: 'end' | 'pause' | 'halt' | 'restored'; obstacle?: undefined } | { at: 'stuck' | 'unpruned'; obstacle: Failure };

/** The only writer: it asks the reconcilers what comes next, saves their intent, and then acts on it. */
export class Runner {
  /** With the log lines, which the record does not keep. */
  failure?: Failure;
  /** What it waits for just now. */
  why?: string;
  readonly reconcilers: ReconcilerSet;
  private readonly writer: Writer;
  private readonly gates: GateScheduler;
  private readonly state: ReleaseState;
  private readonly told = new Set<string>();
  /** Pending while a failure's log is fetched. Later events queue behind it. */
  private evidence: Promise<void> = Promise.resolve();
  /** Gates save too, and an older state must not land on a newer one. */
  private saving: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly session: Session,
    private readonly record: ReleaseRecord,
    private readonly lock: Lock,
    private readonly cache: Cache,
    reconcilers: Reconciler[],
    gating?: Gating,
  ) {
    this.state = record.state;
    this.failure = record.state.failure;
    this.writer = new Writer(session, record.state, lock, cache);
    this.reconcilers = new ReconcilerSet(reconcilers, record.state.members, cache, this.writer.rejections);
    this.gates = new GateScheduler({ session, record, lock, save: () => this.save() }, gating);
  }

  /** Goes on in the record's direction, passing as many pauses as it is allowed. */
  async run(pausesToPass: number): Promise<Stop> {
    try {
      const reached = this.state.phase === 'pruning' ? ({ at: 'end' } as const) : await this.goEitherWay(pausesToPass);
      const stop = reached.at === 'end' ? await this.finalize() : reached;
      // Once someone else has taken the app over, no later run could finish the pruning either.
      const isOver =
        stop.at === 'unpruned'
          ? stop.obstacle.reason === 'ChangedByOthers'
          : stop.at === 'end' || stop.at === 'restored';
      if (!isOver) return stop;
      await this.gates.removeTraces();
      await this.writer.removeUnusedCopies();
      await this.record.delete(this.lock.fence);
      return stop;
    } finally {
      await Promise.all([this.evidence, this.gates.ended()]);
    }
  }

  private async goEitherWay(pausesToPass: number): Promise<Stop> {
    const reached = isGoingBack(this.state)
      ? undefined
      : await this.goForward(pausesToPass).catch((error: unknown) => this.turnBack(asFailure(error)));
    return reached && (await this.mayStay(reached)) ? reached : this.goBack();
  }

  /** Deleting cannot be undone. So from here on nothing turns the release back, not even an interruption. */
  private async finalize(): Promise<Stop> {
    if (!this.reconcilers.haveFinalWork) return { at: 'end' };
    this.state.phase = 'pruning';
    const obstacle = await this.pursue({ kind: 'commit' }, new AbortController().signal, { finalizes: true });
    return obstacle ? { at: 'unpruned', obstacle } : { at: 'end' };
  }

  /** Returns nothing if the release has to be rolled back. */
  private async goForward(pausesToPass: number): Promise<Stop | undefined> {
    const { state } = this;
    state.phase = 'running';
    const start = state.place;
    let passes = pausesToPass;
    const staysIdle = isIdleAt(state.plan, start + passes);
    const unprepared = staysIdle ? undefined : await this.prepare().catch(asFailure);
    if (unprepared) return this.turnBack(unprepared);
    for (const [place, planned] of state.plan.entries()) {
      if (place < start) continue;
      const isPassed = planned.kind === 'pause' && passes-- > 0;
      const isIdle = isIdleAt(state.plan, place);
      // What the gates found before a pause may be days old.
      if (isPassed && (isIdle || !(place === start && this.gates.areSet))) continue;
      const step = isPassed ? verify() : planned;
      state.place = place;
      this.emit({ type: 'step', number: place + 1, of: state.plan.length, description: describeStep(step) });
      const failure = isIdle ? undefined : await this.take(step).catch(asFailure);
      if (failure) return this.turnBack(failure);
      if (step.kind !== 'pause') continue;
      this.gates.pause(isIdle);
      return this.rest('paused', 'pause');
    }
    return { at: 'end' };
  }

  /** In a release to several clusters, the others have to get as far. */
  private async mayStay({ at }: Stop): Promise<boolean> {
    if (at === 'halt' || !this.session.awaitOthers) return true;
    await this.save();
    this.why = 'waiting for the other clusters';
    if (await this.session.awaitOthers()) return true;
    await this.turnBack(INTERRUPTED);
    return false;
  }

  /** The gates that come before any pod changes. They may need the configuration that the manifests bring. */
  private async prepare(): Promise<Failure | undefined> {
    if (!this.gates.mustPrepare) return undefined;
    const { signal } = this.session;
    const failure =
      (await this.pursue({ kind: 'apply' }, signal, { beforeWorkloads: true })) ?? (await this.gates.prepare());
    return signal.aborted ? INTERRUPTED : failure;
  }

  private async take(step: Step): Promise<Failure | undefined> {
    // Plain objects are not watched, and someone may have changed one since it was written.
    if (step.kind === 'commit') await this.cache.reread();
    if (step.kind !== 'verify') return this.pursue(step, this.session.signal);
    return this.gates.during(() => this.pursue(step, this.session.signal));
  }

  private async turnBack(failure: Failure): Promise<Stop | undefined> {
    if (failure === INTERRUPTED) {
      this.state.phase = 'aborting';
      this.failure = failure;
      return undefined;
    }
    this.failure = failure;
    this.state.failure = { ...failure, logs: undefined };
    this.evidence = this.gatherEvidence(failure);
    if (!this.state.settings.rollback) return this.rest('halted', 'halt');
    this.state.phase = 'failing';
    return undefined;
  }

  private async gatherEvidence(failure: Failure): Promise<void> {
    const { client, emit } = this.session;
    const { rollback, keepFailed } = this.state.settings;
    const [logs, keeping] = await Promise.all([
      failure.logs ?? lastLogLines(client, failure.namespace ?? this.record.namespace, failure),
      rollback && keepFailed ? keepFailedPod(client, failure, this.lock.fence) : undefined,
    ]);
    this.failure = { ...failure, logs, kept: keeping?.kept };
    emit({ type: 'failure', failure: this.failure });
    if (keeping) emit({ type: 'notice', level: keeping.kept ? 'info' : 'warning', text: keeping.text });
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

  /** Runs until every reconciler has reached the goal, or one has failed. */
  private async pursue(goal: Goal, interrupt: AbortSignal, options: RoundOptions = {}): Promise<Failure | undefined> {
    const deadline = new ProgressDeadline(this.state.settings.timeout, this.lock.clock);
    const wake = AbortSignal.any([interrupt, this.lock.lost]);
    const wakeForGates = AbortSignal.any([wake, this.gates.decided]);
    this.reconcilers.resetStopwatches();
    this.state.countdown = undefined;
    let isFresh = false;
    let repeats = { writes: '', count: 0 };
    for (;;) {
      this.lock.lost.throwIfAborted();
      if (interrupt.aborted) return INTERRUPTED;
      const awaitsGates = this.gates.arePending;
      const askedAt = performance.now();
      const { failed, waits, writes, wakeAt } = this.ask(goal, deadline, { ...options, awaitsGates });
      const restsUntil = askedAt + Math.min(LONGEST_REST_MS, REST_PER_WORK * (performance.now() - askedAt));
      if (failed && (isFresh || !failed.byTheClock)) return failed.failure;
      const refusal = failed ? undefined : this.gates.attend(waits);
      if (refusal) return refusal;

      const isReached = !failed && waits.length === 0 && writes.length === 0;
      const untilTimeout = deadline.untilTimeout(waits);
      const untilDoubt = deadline.untilDoubt(waits);
      // A silent watch looks like pods that stay ready, or stay blocked. No verdict by the clock rests on one.
      if (isReached && (isFresh || goal.kind !== 'verify')) return undefined;
      if (untilTimeout <= 0 && isFresh) return timedOut(waits, this.state.settings.timeout);
      const doubtsController = untilDoubt <= 0 && waits.some(({ on }) => on === 'controller');
      isFresh = failed !== undefined || isReached || untilTimeout <= 0 || doubtsController;
      if (isFresh || untilDoubt <= 0) {
        await this.cache.refresh(isReached ? 'serving' : isFresh ? 'all' : 'pods');
        deadline.checked();
        for (const { workload, why, routine } of waits) if (routine) this.tellOnce({ type: 'waiting', workload, why });
        continue;
      }

      // Before a long wait too: a later run must know that our last write landed, to tell it from an undo.
      if (writes.length > 0 || waits.some(({ on }) => on !== 'controller')) await this.save();
      if (writes.length === 0) {
        await this.cache.changed(
          Math.min(untilTimeout, untilDoubt, wakeAt - performance.now()),
          awaitsGates ? wakeForGates : wake,
        );
        await sleep(Math.max(GATHER_MS, restsUntil - performance.now()));
        continue;
      }
      // Something may undo each write as it lands, and that must not become a flood of requests.
      const signature = writes.map(({ verb, object }) => `${verb} ${object.metadata.name} ${waits[0]?.why}`).join();
      repeats = { writes: signature, count: repeats.writes === signature ? repeats.count + 1 : 0 };
      // Traffic moves at once. Anything else could delete the pod whose log is being read.
      if (!writes.every(onlyMovesTraffic)) await this.evidence;
      await this.writer.write(writes, interrupt);
      if (repeats.count > 4) await sleep(Math.min(2000, 50 * repeats.count));
    }
  }

  private ask(goal: Goal, deadline: ProgressDeadline, options: RoundOptions): Round {
    const round = this.reconcilers.ask(goal, options);
    for (const notice of round.notices) this.tellOnce({ type: 'notice', ...notice });
    for (const { workload, namespace, why, routine } of round.waits) {
      const isNews = deadline.note(`${namespace} ${workload} ${why}`);
      if (isNews && !routine) this.emit({ type: 'waiting', workload, why });
    }
    this.why = describeWaits(round.waits);
    this.state.countdown = countdownOf(round, this.state.countdown);
    // One reconciler that cannot be put back must not keep the others from it.
    const isUndoingOthers = goal.kind === 'restore' && round.waits.length + round.writes.length > 0;
    return isUndoingOthers ? { ...round, failed: undefined } : round;
  }

  private async save(): Promise<void> {
    const saved = this.saving.then(() => this.record.save(this.lock.fence));
    this.saving = saved.catch(() => undefined);
    await saved.catch((error: unknown) => {
      if (!(isGoingBack(this.state) && error instanceof RecordLost)) throw error;
    });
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

/** Without the lock or the cluster no rollback can be made. Any other error, a bug included, gets one. */
function asFailure(error: unknown): Failure {
  if (error instanceof LockLost || error instanceof Unreachable) throw error;
  return { reason: error instanceof RecordLost ? 'ChangedByOthers' : reasonFor(error), message: messageOf(error) };
}
