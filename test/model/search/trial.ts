import { expect } from 'vitest';
import { LAG_MS, ModelCluster } from '../cluster.js';
import { APPS } from './apps.js';
import { checkEnding, checkNoTrace, checkPause, checkVersion, footprintOf } from './endings.js';
import { watchPauses, watchPolicies } from './promises.js';
import { RecordReader } from './record.js';

const SETTINGS = ['--settle', '1s', '--timeout', '20s', '--lock-duration', '8s'];
const MOST_COMMANDS = 20;
export const isLock = ({ kind, name }) => kind === 'Lease' || name.startsWith('rollout-lock-');
const isRenewal = (request) => isLock(request) && !['create', 'delete'].includes(request.verb);

/**
 * One release of an app on a cluster of its own, with its mishaps, and a user who sees it through to an end.
 * A mishap is timed by counting the writes of all commands, so that it falls where something is happening.
 */
export class Trial {
  /** How each promise was first broken. */
  readonly faults = {};
  /** The mishaps that came about. */
  readonly befallen = [];
  /** Those of all commands, but for the renewals of their locks. */
  readonly writes = [];
  /** `succeeded`, `aborted`, `failed` or `refused`. */
  outcome;
  wasPromoted = false;
  wasAborted = false;
  /** The last time that the API server was away. */
  outage = { from: 0, to: 0 };
  private followUp;

  constructor(readonly scenario) {
    this.app = APPS[scenario.app](scenario);
    this.cluster = new ModelCluster({ seed: scenario.seed, lateWatch: scenario.lateWatch, nodes: this.app.nodes });
    this.store = this.cluster.store;
    this.record = new RecordReader(this.store);
  }

  broken(promise, how) {
    if (!this.faults[promise]) this.cluster.trace.note(`BROKEN ${promise}: ${how}`);
    this.faults[promise] ??= how;
  }

  /** Calls `check` after each change to an object of these kinds. */
  watch(kinds, check) {
    this.store.listeners.add((before, after) => kinds.includes((after ?? before).kind) && check(before, after));
  }

  async run(play = (trial) => trial.seeThrough()) {
    try {
      await this.app.install(this.cluster);
      this.footprint = footprintOf(this.store);
      for (const watchPromise of [watchPauses, watchPolicies, ...this.app.promises]) watchPromise(this);
      await play(this);
      await this.cluster.settle();
      checkNoTrace(this);
      checkVersion(this, { isAtRest: true });
    } catch (error) {
      this.broken('ending', error.stack);
    } finally {
      await this.cluster.close();
    }
    return this;
  }

  /** The words of the command that begins the release. */
  get release() {
    return [this.scenario.strategy, ...this.app.change, ...flagsOf(this.scenario.options), ...SETTINGS];
  }

  private async seeThrough() {
    const named = (verb) => [verb, this.app.target];
    const choices = [...this.scenario.atPauses];
    let args = this.release;
    for (let count = 0; count < MOST_COMMANDS; count++) {
      const ended = await this.runCommand(args);
      const outcome = ended.json?.outcome;
      if (ended.signal) {
        await this.cluster.sleep(this.cluster.chance.between(LAG_MS, 5000));
        if (this.followUp !== 'repeat') args = named(this.followUp);
      } else if (ended.json.reason === 'AwaitingPromotion') {
        checkPause(this, ended);
        const choice = choices.shift() ?? 'promote';
        args = typeof choice === 'number' ? [...named('canary'), '--weight', `${choice}`] : named(choice);
      } else if (outcome === 'unchanged' && !this.record.specs && args[0] === 'resume') args = this.release;
      else if (ended.json.reason === 'NotPromotable' && this.record.hasTurnedBack) args = named('abort');
      // The signal came before this run had taken the release over.
      else if (outcome === 'refused' && ended.json.reason === 'Interrupted' && this.record.specs) args = named('abort');
      else return checkEnding(this, ended);
    }
    this.broken('ending', `${MOST_COMMANDS} commands have not ended it`);
  }

  private runCommand(args) {
    this.wasPromoted ||= args[0] === 'promote';
    this.wasAborted ||= args[0] === 'abort';
    const command = this.cluster.start(args, {}, this.app.input);
    command.network.faults.add((request) => {
      if (Date.now() < this.outage.to) return 'refused';
      if (command.hasEnded || !request.isWrite || isRenewal(request)) return undefined;
      this.writes.push(request);
      const due = this.scenario.mishaps.filter(({ atWrite }) => atWrite === this.writes.length);
      return due.map((mishap) => this.befall(mishap, command)).find(Boolean);
    });
    return command.ended;
  }

  /** Returns what becomes of the write. */
  private befall(mishap, command) {
    const { what, isApplied = true, afterMs = 0, followUp = 'resume' } = mishap;
    this.befallen.push(mishap);
    const inTime = (act) => (afterMs > 0 ? void setTimeout(act, afterMs) : act());
    if (what === 'kill') {
      this.followUp = followUp;
      inTime(() => command.kill('SIGKILL'));
    } else if (what === 'interrupt') {
      this.wasAborted = true;
      inTime(() => command.kill('SIGINT'));
      return undefined;
    } else if (what === 'outage') {
      this.cluster.trace.note(`the API server is away for ${afterMs} ms`);
      this.outage = { from: Date.now(), to: Date.now() + afterMs };
      command.network.resetConnections();
    } else return void this.app.scaleUp?.(this.cluster);
    return isApplied ? undefined : 'refused';
  }
}

/** A failure gives the scenario, which replays it, and all that happened. */
export async function expectPromisesKept(scenario, play?) {
  const trial = await new Trial(scenario).run(play);
  const isBroken = Object.keys(trial.faults).length > 0;
  expect(trial.faults, isBroken ? `${JSON.stringify(scenario)}\n${trial.cluster.trace}\n` : '').toEqual({});
  return trial;
}

function flagsOf(options) {
  return Object.entries(options).flatMap(([key, value]) => {
    const name = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    if (typeof value !== 'boolean') return [`--${name}`, `${value}`];
    return value ? [] : [`--no-${name}`];
  });
}
