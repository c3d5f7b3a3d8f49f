import { ProgressDeadline } from '../../../../src/engine/waits.js';
import { DeploymentReconciler } from '../../../../src/reconcilers/deployment/reconciler.js';
import { initialMemory } from '../../../../src/reconcilers/deployment/state.js';
import { Watches } from './watches.js';

export const RECORD = { apiVersion: 'v1', kind: 'ConfigMap', name: 'rollout-web', uid: 'record' };

/**
 * Drives a member as the runner does, on the model's clock. Kills and the abort are timed by counting
 * moves, a batch of writes or the end of a step each, so that they fall where something is happening.
 */
export class Driver {
  /** `succeeded`, `aborted`, `failed`, or `stuck` for a rollback that could not end. */
  outcome;
  /** The last failure, in either direction. */
  failure;
  moves = 0;
  private asleepUntil = 0;

  constructor(
    private readonly cluster,
    private readonly plan,
    spec,
    private readonly settings,
    private readonly mishaps,
    private readonly log,
  ) {
    this.reconciler = new DeploymentReconciler(spec, { id: 'r1', key: 'k1', record: RECORD, settings });
    this.watches = new Watches(cluster);
    this.record = JSON.stringify({ place: 0, saved: initialMemory(spec) });
    this.startProcess();
    cluster.add(() => this.act(), 1);
  }

  get goal() {
    return this.ending ? { kind: 'restore', ending: this.ending } : this.plan[this.place];
  }

  private act() {
    const { api, chance } = this.cluster;
    if (api.now < this.asleepUntil) return;
    if (this.asleepUntil > 0) this.startProcess();
    // A release is often quicker than the controllers, and makes several moves between two of theirs.
    do {
      if (this.outcome || !(this.watches.hasNews || api.now >= this.wakeAt)) return;
      this.ask();
    } while (this.asleepUntil === 0 && chance.happens(0.7));
  }

  private ask() {
    const { api, chance } = this.cluster;
    const { abortAt, abortDelay } = this.mishaps;
    if (this.moves >= abortAt) this.abortTime ??= api.now + abortDelay;
    if (!this.ending && api.now >= this.abortTime) this.turnBack('aborted');

    this.watches.hasNews = false;
    const { obstacle, writes, memory, wakeAt } = this.reconciler.reconcile(
      this.goal,
      this.watches.observed,
      this.memory,
      api.now,
    );
    this.memory = memory;
    if (obstacle?.state === 'failed') return this.giveUp(obstacle.failure);
    if (!obstacle && writes.length === 0) return this.reach();
    if (obstacle && this.patience.note(obstacle.why)) this.log(`waiting: ${obstacle.why}`);
    const left = this.patience.untilTimeout(obstacle ? [obstacle] : []);
    if (left <= 0) return this.giveUp({ reason: 'Timeout', message: obstacle.why });
    const abortTime = this.ending ? undefined : this.abortTime;
    this.wakeAt =
      writes.length > 0 ? 0 : Math.min(...[api.now + left, wakeAt, abortTime].filter((time) => time !== undefined));

    if (writes.length > 0 || !this.isPlaceSaved) this.save();
    if (writes.length === 0) return;
    const isKilled = this.mishaps.killsAt.includes(++this.moves);
    for (const write of chance.shuffled(writes).filter(() => !isKilled || chance.happens(0.5))) {
      api.apply(write);
      this.watches.learn(write);
    }
    if (isKilled) this.endProcess('killed');
  }

  private reach() {
    const { kind } = this.goal;
    if (this.mishaps.killsAt.includes(++this.moves)) return this.endProcess('killed');
    if (kind === 'restore' || kind === 'commit') {
      this.outcome = this.ending ?? 'succeeded';
      return;
    }
    this.place++;
    this.startGoal();
    if (kind !== 'pause') return;
    this.save();
    this.endProcess('paused');
  }

  private giveUp(failure) {
    this.log(`failed: ${failure.message}`);
    this.failure = failure;
    if (this.ending) this.outcome = 'stuck';
    else this.turnBack('failed');
  }

  private turnBack(ending) {
    this.ending = ending;
    this.hasTurnedBack = true;
    this.startGoal();
  }

  private save() {
    this.record = JSON.stringify({ place: this.place, ending: this.ending, saved: this.memory.saved });
    this.isPlaceSaved = true;
  }

  private endProcess(why) {
    this.log(why);
    this.asleepUntil = this.cluster.api.now + this.cluster.chance.between(100, 5000);
  }

  private startProcess() {
    const { place, ending, saved } = JSON.parse(this.record);
    Object.assign(this, { place, ending, memory: { saved }, asleepUntil: 0 });
    this.watches.refresh();
    this.startGoal();
  }

  private startGoal() {
    this.log(`goal: ${JSON.stringify(this.goal)}`);
    this.memory = { ...this.memory, stopwatches: {} };
    this.patience = new ProgressDeadline(this.settings.timeout, () => this.cluster.api.now);
    this.isPlaceSaved = false;
    this.wakeAt = 0;
  }
}
