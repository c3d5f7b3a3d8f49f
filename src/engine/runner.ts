import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cache } from '../kube/cache.js';
import { messageOf, Unreachable } from '../kube/errors.js';
import { lastLogLines } from '../kube/logs.js';
import { onlyMovesTraffic } from '../kube/writes.js';
import type { ReleaseEvent } from '../model/events.js';
import type { Failure, Goal, Notice, Reconciler } from '../model/reconciler.js';
import { reasonFor } from '../model/result.js';
import { describeStep, handOverPlace, isIdleAt, pause, type Step, type StepOf, verify } from '../model/steps.js';
import { keepFailedPod } from '../services/isolation.js';
import { type Lock, LockLost } from '../store/lock.js';
import { RecordLost, type ReleaseRecord } from '../store/record.js';
import { holding, isGoingBack, promoting, type ReleaseState, resting } from '../store/state.js';
import { GateScheduler, type Gating } from './gates/scheduler.js';
import type { Inbox } from './inbox.js';
import { Lookout, type PursuitOptions, type Watching } from './lookout.js';
import { ReconcilerSet, type Round, type RoundOptions } from './reconciler-set.js';
import type { Session } from './session.js';
import { countdownOf, describeWaits, ProgressDeadline, timedOut } from './waits.js';
import { Writer } from './writer.js';

/** Events that arrive together are decided on together. */
const GATHER_MS = 5;
/** A round costs as much as there are pods, and so do the events. Resting in proportion keeps the product linear. */
const REST_PER_WORK = 10;
const LONGEST_REST_MS = 200;
/** A run may last for days. */
const MOST_TOLD = 1000;
const MOST_LOG_LINES = 50;

export const INTERRUPTED: Failure = { reason: 'Interrupted', message: 'the release was interrupted' };

/** Where a run stopped. `stuck` is a rollback that could not end, and `unpruned` a release whose last work could not. */
export type Stop =
  | { at: 'end' | 'pause' | 'handover' | 'halt' | 'restored'; obstacle?: undefined }
  | { at: 'stuck' | 'unpruned'; obstacle: Failure };

/** What a run is to do, beside following the plan. */
export interface Orders {
  pausesToPass?: number;
  /** Left out by a run that only goes back. */
  gating?: Gating;
  /** It stays at every pause, and holds the lock in pauses and holds only while it writes. */
  watching?: Watching;
  /** The wait of its first step is over. */
  isHurried?: boolean;
  /** It ends at a pause that someone has asked for. Any other run stays, since it has not done as it was told. */
  endsAtAnyPause?: boolean;
  /** Starts the watcher that goes on after the first step, and resolves when that stands ready, or to why it cannot. */
  successor?(signal: AbortSignal): Promise<Failure | undefined>;
}

/** The only writer: it asks the reconcilers what comes next, saves their intent, and then acts on it. */
export class Runner {
  /** With the log lines, which the record keeps only for a guard. */
  failure?: Failure;
  /** What it waits for just now. */
  why?: string;
  readonly reconcilers: ReconcilerSet;
  private readonly writer: Writer;
  private readonly gates: GateScheduler;
  private readonly lookout: Lookout;
  private readonly state: ReleaseState;
  private readonly told = new Set<string>();
  /** Pending while a pod's log is fetched. Later events queue behind it. */
  private evidence: Promise<void> = Promise.resolve();
  /** Gates save too, and an older state must not land on a newer one. */
  private saving: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly session: Session,
    private readonly record: ReleaseRecord,
    private readonly lock: Lock,
    private readonly cache: Cache,
    private readonly inbox: Inbox,
    reconcilers: Reconciler[],
    private readonly orders: Orders,
  ) {
    this.state = record.state;
    this.failure = record.state.failure;
    this.writer = new Writer(session, record.state, lock, cache);
    this.reconcilers = new ReconcilerSet(reconcilers, record.state.members, cache, this.writer.rejections);
    this.gates = new GateScheduler({ session, record, lock, save: () => this.save() }, orders.gating);
    this.lookout = new Lookout(
      {
        ...{ state: record.state, gates: this.gates, inbox },
        pursue: (goal, options) => this.pursue(goal, session.signal, options),
        tell: (text) => this.tellOnce({ type: 'notice', level: 'info', text }),
      },
      orders.watching,
    );
    if (orders.isHurried) inbox.hurry();
  }

  /** Goes on in the record's direction, and calls `beforeDeleting` if the release ends. */
  async run(beforeDeleting: (stop: Stop) => Promise<void>): Promise<Stop> {
    try {
      const reached = this.state.phase === 'pruning' ? ({ at: 'end' } as const) : await this.goEitherWay();
      const stop = reached.at === 'end' ? await this.finalize() : reached;
      // Once someone else has taken the app over, no later run could finish the pruning either.
      const isOver =
        stop.at === 'unpruned'
          ? stop.obstacle.reason === 'ChangedByOthers'
          : stop.at === 'end' || stop.at === 'restored';
      if (!isOver) return stop;
      await this.gates.removeTraces();
      await this.writer.removeUnusedCopies();
      await beforeDeleting(stop);
      await this.record.delete(this.lock.fence);
      return stop;
    } finally {
      await Promise.all([this.evidence, this.gates.ended()]);
    }
  }

  private async goEitherWay(): Promise<Stop> {
    const reached = isGoingBack(this.state)
      ? undefined
      : await this.goForward().catch((error: unknown) => this.turnBack(asFailure(error)));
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
  private async goForward(): Promise<Stop | undefined> {
    const { state, orders } = this;
    const passes = orders.pausesToPass ?? Number(state.phase === 'running' && this.inbox.owesPromotion);
    let stop: Stop | undefined =
      orders.watching && state.phase === 'paused' ? { at: 'pause' } : await this.takeSteps(passes);
    if (orders.successor && (stop?.at === 'pause' || stop?.at === 'handover')) return this.handOver(orders.successor);
    while (stop?.at === 'pause' && this.staysAtPause) {
      const failure = await this.lookout.watchPause();
      if (failure || state.abortedFor) return this.turnBack(failure ?? INTERRUPTED);
      if (!this.inbox.isPromoted) return stop;
      this.inbox.isPromoted = false;
      stop = await this.takeSteps(promoting(state));
    }
    return stop;
  }

  /** The pods are judged while the successor starts, which may take as long as the pull of an image. */
  private async handOver(successor: NonNullable<Orders['successor']>): Promise<Stop | undefined> {
    const { state } = this;
    const over = new AbortController();
    const starting = successor(over.signal).finally(() => {
      over.abort();
      this.cache.announce();
    });
    const watching = this.lookout.watchUntil(() => over.signal.aborted).finally(() => over.abort());
    await Promise.allSettled([starting, watching]);
    const failure = (await watching) ?? (await starting);
    if (failure) return this.turnBack(failure);
    if (this.inbox.isHurried) state.holdsUntil = { place: state.place, time: new Date().toISOString() };
    // The successor is to hear a promotion that came meanwhile.
    if (this.inbox.isPromoted) state.answered = { ...state.answered, promote: undefined };
    if (state.phase === 'running') state.isIdle = true;
    await this.save();
    return { at: 'handover' };
  }

  private get staysAtPause(): boolean {
    return this.orders.watching !== undefined || (this.state.pausedBy !== undefined && !this.orders.endsAtAnyPause);
  }

  private async takeSteps(pausesToPass: number): Promise<Stop | undefined> {
    const { state } = this;
    // After a kill nothing has looked at the pods, so a hold starts again, unless it is a watcher's.
    if (state.phase !== 'paused' && !this.orders.watching) state.holdsUntil = undefined;
    if (state.phase === 'paused' || (state.isIdle && !this.orders.watching)) this.gates.afterWatch();
    if (state.phase === 'paused') this.beBusy();
    state.phase = 'running';
    const start = state.place;
    const handsOverAt = this.orders.successor && handOverPlace(state.plan, start);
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
      const leavesHold = step.kind === 'verify' && place === handsOverAt;
      if (leavesHold) holding(state, step.holdMs);
      const failure = isIdle ? undefined : await this.take(leavesHold ? verify() : step).catch(asFailure);
      if (failure) return this.turnBack(failure);
      if (step.kind === 'pause' || (step.kind === 'verify' && state.pausedBy !== undefined)) return this.pause(isIdle);
      if (leavesHold) return { at: 'handover' };
    }
    return { at: 'end' };
  }

  private async pause(isBeforeFirstChange: boolean): Promise<Stop> {
    const { id, place, plan, pausedBy } = this.state;
    this.gates.pause(isBeforeFirstChange);
    resting(this.state);
    await this.save();
    this.lookout.postponeGates();
    const message = `paused at step ${place + 1} of ${plan.length}${pausedBy ? ` by ${pausedBy}` : ''}, until promoted or aborted`;
    if (this.staysAtPause && !this.orders.successor) this.emit({ type: 'paused', id, message });
    return { at: 'pause' };
  }

  /** In a release to several clusters, the others have to get as far. */
  private async mayStay({ at }: Stop): Promise<boolean> {
    if (at === 'halt' || !this.session.awaitOthers) return true;
    await this.save();
    this.why = 'waiting for the other clusters';
    const { aborted } = this.inbox;
    const mayStay = aborted.aborted ? [] : [this.session.awaitOthers(), once(aborted, 'abort').then(() => false)];
    if (mayStay.length > 0 && (await Promise.race(mayStay))) return true;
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
    const failure = await this.verify(step);
    return failure ?? (this.state.pausedBy === undefined ? undefined : this.pursue(pause(), this.session.signal));
  }

  private async verify(step: StepOf<'verify'>): Promise<Failure | undefined> {
    const { state, orders, session } = this;
    const check = (holdMs: number): Promise<Failure | undefined> =>
      this.gates.during(() => this.pursue({ ...step, holdMs }, session.signal));
    if (step.holdMs === 0) return check(0);
    const isNew = state.holdsUntil?.place !== state.place;
    const leftMs = holding(state, step.holdMs);
    if (!orders.watching) return check(leftMs);
    if (isNew) this.beBusy();
    return (await this.lookout.watchHold(step.holdMs, isNew)) ?? check(0);
  }

  /** The record says so first, or the next run would wait for a lock that seems to have been deleted. */
  private async beIdle(): Promise<void> {
    if (this.lock.isIdle) return;
    if (this.state.phase === 'running') this.state.isIdle = true;
    await this.save();
    this.lock.setIdle(true);
  }

  private beBusy(): void {
    this.state.isIdle = undefined;
    this.lock.setIdle(false);
  }

  private async turnBack(failure: Failure): Promise<Stop | undefined> {
    // What a watcher takes for a failure may be the work of a run that has taken over.
    if (this.orders.watching) {
      this.beBusy();
      await this.lock.fence();
    }
    if (failure === INTERRUPTED) {
      this.state.abortedFor ??= this.inbox.abortedFor;
      if (this.state.abortedFor) this.emit({ type: 'notice', level: 'warning', text: this.state.abortedFor.message });
      this.state.phase = 'aborting';
      this.failure = failure;
      return undefined;
    }
    this.failure = failure;
    this.state.failure = this.session.redactor.redact({ ...failure, logs: undefined });
    this.evidence = this.evidence.then(() => this.gatherEvidence(failure));
    this.state.phase = this.state.settings.rollback ? 'failing' : 'halted';
    if (this.state.settings.rollback) return undefined;
    await this.save();
    return { at: 'halt' };
  }

  private async gatherEvidence(failure: Failure): Promise<void> {
    const { client, emit } = this.session;
    const { rollback, keepFailed } = this.state.settings;
    const [logs, keeping] = await Promise.all([
      failure.logs ?? lastLogLines(client, failure.namespace ?? this.record.namespace, failure),
      rollback && keepFailed ? keepFailedPod(client, failure, this.lock.fence) : undefined,
    ]);
    this.failure = { ...failure, logs, kept: keeping?.kept };
    if (this.state.guard) this.state.failure = this.session.redactor.redact(this.failure);
    emit({ type: 'failure', failure: this.failure });
    if (keeping) emit({ type: 'notice', level: keeping.kept ? 'info' : 'warning', text: keeping.text });
  }

  /** A rollback is not interrupted: it is what an interruption asks for. */
  private async goBack(): Promise<Stop> {
    this.emit({ type: 'rollback' });
    const { failure } = this.state;
    const goal: Goal = { kind: 'restore', ending: failure ? 'failed' : 'aborted', failedHook: failure?.hook };
    const obstacle = await this.pursue(goal, new AbortController().signal);
    if (!obstacle) return { at: 'restored' };
    await this.save();
    return { at: 'stuck', obstacle };
  }

  /** Runs until every reconciler has reached the goal, or one has failed. */
  private async pursue(goal: Goal, interrupt: AbortSignal, options: PursuitOptions = {}): Promise<Failure | undefined> {
    const { isWatched, until } = options;
    const deadline = new ProgressDeadline(this.state.settings.timeout, this.lock.clock);
    const wake = AbortSignal.any([interrupt, this.lock.lost]);
    const wakeForGates = AbortSignal.any([wake, this.gates.decided]);
    this.reconcilers.resetStopwatches();
    if (!isWatched) this.state.countdown = undefined;
    if (!isWatched) this.beBusy();
    let isFresh = false;
    let repeats = { writes: '', count: 0 };
    for (;;) {
      this.lock.lost.throwIfAborted();
      if (interrupt.aborted) return INTERRUPTED;
      // A run that is not waiting learns this from its next save.
      if (isWatched && this.inbox.feed.isGone) throw new RecordLost();
      for (const text of this.inbox.hear()) this.emit({ type: 'notice', level: 'info', text });
      if (goal.kind === 'verify' && this.state.phase === 'running' && this.state.pausedBy !== undefined)
        return undefined;
      const awaitsGates = this.gates.arePending;
      const isHurried = options.isHurried ?? this.inbox.isHurried;
      const askedAt = performance.now();
      const { failed, waits, writes, wakeAt } = this.ask(goal, deadline, { ...options, awaitsGates, isHurried });
      const restsUntil = askedAt + Math.min(LONGEST_REST_MS, REST_PER_WORK * (performance.now() - askedAt));
      if (failed && (isFresh || !failed.byTheClock)) return failed.failure;
      const refusal = failed ? undefined : this.gates.attend(waits);
      if (refusal) return refusal;

      const untilTimeout = deadline.untilTimeout(waits);
      const untilEnd = until ? until() - Date.now() : untilTimeout;
      const isReached = !failed && writes.length === 0 && (until ? untilEnd <= 0 : waits.length === 0);
      const untilDoubt = deadline.untilDoubt(waits);
      // A silent watch looks like pods that stay ready, or stay blocked. No verdict by the clock rests on one.
      if (isReached && (isFresh || isWatched || goal.kind !== 'verify')) return undefined;
      const isLate = !until && untilTimeout <= 0;
      if (isLate && isFresh) return timedOut(waits, this.state.settings.timeout);
      const doubtsController = untilDoubt <= 0 && waits.some(({ on }) => on === 'controller');
      isFresh = failed !== undefined || isReached || isLate || doubtsController;
      if (isFresh || untilDoubt <= 0) {
        await this.cache.refresh(isReached ? 'serving' : isFresh ? 'all' : 'pods');
        deadline.checked();
        for (const { workload, why, routine } of waits) if (routine) this.tellOnce({ type: 'waiting', workload, why });
        continue;
      }

      // Before a long wait too: a later run must know that our last write landed, to tell it from an undo.
      if (writes.length > 0) this.beBusy();
      if (writes.length === 0 && isWatched && this.orders.watching) {
        if (waits.every(({ on }) => on !== 'controller')) await this.beIdle();
      } else if (writes.length > 0 || waits.some(({ on }) => on !== 'controller')) await this.save();
      if (writes.length === 0) {
        await this.cache.changed(
          Math.min(untilEnd, untilDoubt, wakeAt - performance.now()),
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
    for (const { logOf, ...notice } of round.notices) {
      this.tellOnce({ type: 'notice', ...notice });
      if (logOf) this.evidence = this.evidence.then(() => this.tellLog(notice.workload, logOf));
    }
    for (const { workload, namespace, why, routine } of round.waits) {
      const isNews = deadline.note(`${namespace} ${workload} ${why}`);
      if (isNews && !routine) this.emit({ type: 'waiting', workload, why });
    }
    this.why = describeWaits(round.waits);
    if (!options.isWatched) this.state.countdown = countdownOf(round, this.state.countdown);
    // One reconciler that cannot be put back must not keep the others from it.
    const isUndoingOthers = goal.kind === 'restore' && round.waits.length + round.writes.length > 0;
    return isUndoingOthers ? { ...round, failed: undefined } : round;
  }

  private async tellLog(workload: string, source: NonNullable<Notice['logOf']>): Promise<void> {
    const { client, emit } = this.session;
    const lines = await lastLogLines(client, source.namespace, { ...source, logsFrom: 'current' }, MOST_LOG_LINES);
    for (const line of lines ?? []) emit({ type: 'notice', level: 'info', workload, text: `│ ${line}` });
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
    if (this.told.size >= MOST_TOLD) this.told.clear();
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
