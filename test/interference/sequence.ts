import { isDeepStrictEqual } from 'node:util';
import type { ExpectStatic } from 'vitest';
import { DRAIN } from '../faults/scenarios.js';
import type { appIn } from '../support/app.js';
import { cronJob, expectSoundHistory, helm, titlesIn } from '../support/apps.js';
import { withAwkwardMessage } from '../support/command.js';
import { Excuses } from './excuses.js';
import { install, interfere } from './others.js';
import { promisesOf, type Wanted } from './promises.js';
import { FIRST_EDITION, manifestsOf, type Shape, surroundingsOf } from './shape.js';
import type { Shell } from './shell.js';
import { type Snapshot, snapshotAtRest, tagOf, takeSnapshot } from './snapshot.js';
import type { Command, Interference, Step } from './steps.js';

const REQUESTS_A_SECOND = 15;
const STEP_HEADING = /^\[\d+\/\d+\]/m;
/** The manual allows a loss where the command has said one of these. */
const WARNS_OF_LOSS = /gets a rolling update|publishNotReadyAddresses/;

interface Release {
  line: string;
  wanted: Wanted;
  /** The namespace as the release found it, if it was whole. */
  before?: unknown;
  /** The tag that a rollback must leave: the earlier one, or one that somebody has set since. Unknown after a race. */
  tagAfterRollback?: string;
  /** The actions of others since it began. */
  suffered: string[];
  mayLoseRequests: boolean;
}

/** Runs the steps of one seed, and checks the promises after each. */
export class Sequence {
  /** How each of our commands ended. */
  readonly endings: string[] = [];
  private readonly releases = new Map<string, Release>();
  private readonly excuses = new Excuses();
  private readonly promises: ReturnType<typeof promisesOf>;
  /** The counts of replicas that would be right. There are several after writes that raced, or could not be seen. */
  private counts: number[];
  /** Somebody's change will stop pods once the Deployment is free to roll. */
  private isRolloutDue = false;
  private rest: Snapshot;

  constructor(
    private readonly app: ReturnType<typeof appIn>,
    private readonly shell: Shell,
    private readonly shape: Shape,
    private readonly expect: ExpectStatic,
  ) {
    this.promises = promisesOf(shape, expect);
    this.counts = [shape.replicas];
  }

  async run(steps: Step[]) {
    const { app, shape, shell, expect } = this;
    await this.setUp();
    const service = { second: 'shop', headless: '', none: '' }[shape.service] ?? 'web';
    const traffic = service && (await app.traffic({ service, rate: REQUESTS_A_SECOND }));

    for (const step of steps) {
      if ('line' in step) await this.runCommand(step);
      else await this.runInterference(step);
    }
    await this.expectAbortToEnd();

    if (!traffic) return;
    const { sent, failedAt } = await traffic.stop();
    const lost = failedAt.filter((time) => !this.excuses.covers(time)).sort();
    expect(sent).toBeGreaterThan(0);
    expect(lost.length, `requests lost by our doing, at ${lost.map((time) => shell.clock(time)).join(' ')}`).toBe(0);
  }

  private async setUp() {
    const { app, shape, shell, expect } = this;
    const surroundings = surroundingsOf(shape, app.namespace);
    if (surroundings.length > 0) {
      const file = await shell.save('surroundings', surroundings);
      expect(await shell.run('kubectl', 'create', '--validate=false', '-f', file), 'the set-up').toBe(true);
    }
    expect(await install(shell, shape, FIRST_EDITION), 'the set-up').toBe(true);
    // The autoscaler would take up to 15 s to do this.
    if (shape.autoscaler) await shell.run('kubectl', 'scale', 'deployment/web', `--replicas=${shape.replicas}`);
    await app.rolledOut();
    if (shape.isNamed) await app.release('rolling --app shop', this.manifestsAt(FIRST_EDITION));
    this.rest = await snapshotAtRest(app);
  }

  private async runInterference(step: Interference) {
    const [before, startedAt] = [this.rest, Date.now()];
    const effect = await this.act(step, before);
    const { deployment } = await takeSnapshot(this.app);
    const [was, is] = [before.deployment.spec, deployment.spec];
    // With nothing else writing, the Deployment itself shows what the action did.
    const rolls = !isDeepStrictEqual(was.template, is.template) || (was.paused && !is.paused);
    const stopsPods = rolls || is.replicas < was.replicas || (step.action.startsWith('delete') && effect.stopsPods);
    if (!isDeepStrictEqual(was.template, is.template)) this.expectAfterRollback(tagOf(is.template.spec));
    if (effect.isNewCount) this.counts = [effect.replicas];
    if (stopsPods || this.servesUnreadyPods) this.excuses.begin(startedAt);
    this.isRolloutDue ||= rolls;
    await this.comeToRest();
  }

  private async act(step: Interference, snapshot: Snapshot) {
    for (const { suffered } of this.releases.values()) suffered.push(step.action);
    const effect = await interfere(this.shell, this.shape, snapshot, step);
    if (effect.replicas) this.counts.push(effect.replicas);
    // A Deployment that is replaced without a count has one pod until its autoscaler notices.
    if (step.action === 'replace' && this.shape.autoscaler) this.counts.push(1);
    return effect;
  }

  private async runCommand(step: Command) {
    const { app, expect, promises } = this;
    const [found, startedAt, wasUnderWay] = [await this.state(), Date.now(), this.rest.isUnderWay];
    const command = this.shell.startRollout(await this.wordsOf(step, found));
    const printedBefore = step.meanwhile && (await this.actMeanwhile(command, step.meanwhile));
    const { code, signal, json, stderr } = await command.ended;
    const atExit = await takeSnapshot(app);
    this.endings.push(signal ?? json?.reason);

    const release = this.releases.get(json?.id) ?? [...this.releases.values()].at(-1);
    if (release && WARNS_OF_LOSS.test(stderr)) release.mayLoseRequests = true;
    const replaced = step.line.includes('--replace') ? [...this.releases.values()] : [];
    if (code !== 2 && [release, ...replaced].some((each) => each?.mayLoseRequests)) this.excuses.begin(startedAt);
    // What somebody did after the command's last look is no promise of the command's.
    const sawAll =
      !step.meanwhile || step.meanwhile.action.startsWith('SIG') || STEP_HEADING.test(stderr.slice(printedBefore));
    const isAlone = !step.meanwhile && !release?.suffered.length;

    expect(json?.reason, 'the reason').not.toBe('InternalError');
    if (isAlone && (release?.before ?? !release) && !this.isCramped)
      expect([0, 1, 2], 'with nobody interfering, the command ends what it began').toContain(code);
    if (code === 0 && sawAll && release) this.expectTrueExit(step, json.outcome, stderr, release, atExit);
    if (code === 1 && isAlone && release.before && this.shouldWork(release))
      expect.fail('a good version failed, with nobody interfering and nothing in its way');

    await this.comeToRest();
    if (code === 2 && !step.meanwhile) expect(await this.state(), 'exit 2 changed nothing').toEqual(found);
    if (signal || code > 1 || !sawAll) return code;
    promises.isServing(this.rest);
    const hasEnded = code === 1 || ['succeeded', 'aborted'].includes(json.outcome);
    if (hasEnded || (step.line === 'abort' && wasUnderWay)) await this.expectNothingLeft();
    if (json.restored && release?.tagAfterRollback)
      expect(tagOf(this.rest.deployment.spec.template.spec), 'the version after the rollback').toBe(
        release.tagAfterRollback,
      );
    if (json.restored && isAlone && release.before && !replaced.length)
      expect(await this.lastingState(), 'the earlier state is back').toEqual(release.before);
    return code;
  }

  private expectTrueExit(step: Command, outcome: string, stderr: string, release: Release, atExit: Snapshot) {
    const { expect, promises } = this;
    const { wanted, suffered } = release;
    const ownsConfiguration = !suffered.includes('apply') && !suffered.includes('replace');
    if (/--weight|--no-switch/.test(step.line) && step.change)
      expect(outcome, 'no pause is passed over').not.toBe('succeeded');
    if (outcome === 'succeeded') promises.isReleased(atExit, wanted, ownsConfiguration || step.line === 'promote');
    if (outcome === 'paused' && !/gets a rolling update/.test(stderr))
      promises.isPaused(atExit, ownsConfiguration ? wanted : { tag: wanted.tag }, release.line);
    if (outcome === 'unchanged' && step.change && !step.meanwhile && !atExit.isUnderWay)
      promises.isUnchanged(atExit, step.change);
  }

  private expectAfterRollback(tag?: string) {
    for (const release of this.releases.values()) release.tagAfterRollback = tag;
  }

  /** Resolves to how much the command had printed when the action was over. */
  private async actMeanwhile(command, step: NonNullable<Command['meanwhile']>) {
    await command.said(new RegExp(`^(.*\\n){${step.afterLines}}`)).catch(() => 'it has ended already');
    this.shell.comment(`meanwhile, after ${JSON.stringify(command.output.stderr.trim().split('\n').at(-1))}:`);
    if (step.action.startsWith('SIG')) {
      for (const { suffered } of this.releases.values()) suffered.push(step.action);
      this.shell.comment(`it gets ${step.action}`);
      command.child.kill(step.action);
      return 0;
    }
    const startedAt = Date.now();
    const { stopsPods } = await this.act(step, await takeSnapshot(this.app));
    if (stopsPods || this.servesUnreadyPods) this.excuses.begin(startedAt);
    if (/apply|replace|rollout/.test(step.action)) {
      this.isRolloutDue = true;
      this.expectAfterRollback(undefined);
    }
    return command.output.stderr.length;
  }

  /** The command's arguments. One that begins a release is noted under its id. */
  private async wordsOf({ line, change, meanwhile }: Command, found) {
    const isDrained = /canary|blue-green|--drain/.test(line);
    const [verb, ...flags] = line.replace(' --drain', '').split(' ');
    const hasManifests = change && 'setting' in change;
    const words = [verb, ...(this.shape.isNamed ? ['--app', 'shop'] : hasManifests ? [] : ['web']), ...flags];
    // A release that cannot fit must fail soon, and one that can must not fail on a busy machine.
    words.push('--timeout', this.isCramped && verb !== 'abort' ? '20s' : '60s');
    if (meanwhile?.action === 'SIGKILL') words.push('--lock-duration', '4s');
    if (!change && verb !== 'undo') return words;

    const id = `release-${this.releases.size + 1}`;
    const isWhole = this.rest.isRolledOut && !this.rest.isUnderWay;
    const stopsNoPod = change?.tag === 'missing' && !this.isCramped && !this.shape.policyDenies;
    this.releases.set(id, {
      ...{ line, wanted: change ?? {}, suffered: [] },
      before: isWhole ? found.lasting : undefined,
      tagAfterRollback: isWhole ? tagOf(this.rest.deployment.spec.template.spec) : undefined,
      mayLoseRequests: !isDrained && !stopsNoPod,
    });
    words.push(
      '--id',
      id,
      ...`--settle 0 --crash-limit 1 --blocked-timeout 15s ${isDrained ? DRAIN : ''}`.trim().split(' '),
    );
    if (hasManifests)
      words.push('-f', await this.shell.save(`${change.tag}-${change.setting}`, this.manifestsAt(change)));
    else if (change) words.push('--image', `lab/web:${change.tag}`);
    // An app's every release is one of manifests.
    if (hasManifests || this.shape.isNamed) this.counts.push(this.shape.replicas);
    return withAwkwardMessage(words);
  }

  /** Each edition of a named app drops the CronJob of the one before. */
  private manifestsAt(edition) {
    return [...manifestsOf(this.shape, edition), ...(this.shape.isNamed ? [cronJob(`report-${edition.tag}`)] : [])];
  }

  private async expectAbortToEnd() {
    // A run that was killed between two releases has left only its lock, which the next command removes.
    if (this.rest.isUnderWay || this.endings.at(-1) === 'SIGKILL') {
      const lostItsRecord = [...this.releases.values()].some(({ suffered }) => suffered.includes('delete ours'));
      let code = await this.runCommand({ line: 'abort' });
      if (this.endings.at(-1) === 'AlreadyCommitted') code = await this.runCommand({ line: 'resume' });
      // Without the record, `abort` frees everything, and exits 3 if it cannot bring the old template back.
      this.expect(lostItsRecord ? [0, 3] : [0], 'abort ends').toContain(code);
    }
    this.promises.isServing(this.rest);
    await this.expectNothingLeft();
  }

  private async expectNothingLeft() {
    const { marks } = await this.app.footprint();
    this.promises.nothingIsLeft(this.rest, marks, this.counts);
    if (this.shape.isNamed) {
      await expectSoundHistory(this.app, this.expect);
      const jobs = await titlesIn(this.app, 'cronjobs');
      const deployed = await helm(this.app, 'get', 'manifest', 'shop');
      this.expect(jobs, 'what is not pruned').toEqual([`cronjob/${/report-\w+/.exec(deployed)}`]);
    }
    if (!this.shape.autoscaler) this.counts = [this.rest.deployment.spec.replicas];
  }

  private async comeToRest() {
    this.rest = await snapshotAtRest(this.app);
    const { isUnderWay, isRolledOut } = this.rest;
    if (!isUnderWay && isRolledOut) this.isRolloutDue = false;
    // A Deployment that is stuck may move again at any time.
    if (isUnderWay ? !this.isRolloutDue : isRolledOut) this.excuses.endAll();
  }

  /** What a rollback must bring back. */
  private async lastingState() {
    const { objects } = await this.app.footprint();
    // Any command removes the lock of a killed run.
    const kept = Object.entries(objects).filter(([title]) => !/-rollout-|\/rollout-(lock|app)-|^Lease\//.test(title));
    return { objects: Object.fromEntries(kept), tags: this.rest.pods.map(({ spec }) => tagOf(spec)) };
  }

  /** What a refusal must leave alone. */
  private async state() {
    const sets = this.rest.all('ReplicaSet').map(({ metadata, spec }) => [metadata.name, spec]);
    const { metadata, spec } = this.rest.deployment;
    return { lasting: await this.lastingState(), sets, annotations: metadata.annotations, spec };
  }

  private shouldWork({ wanted: { tag, setting } }: Release) {
    const isGood = tag?.startsWith('v') && (setting !== 'crash' || !this.shape.configuration);
    return isGood && !this.isCramped;
  }

  /** There may be no room for the extra pods of a release. */
  private get isCramped() {
    return this.shape.quota !== undefined || this.shape.affinity === 'required';
  }

  /** Any pod that somebody else starts gets requests before it listens. */
  private get servesUnreadyPods() {
    return this.shape.service === 'publishNotReadyAddresses';
  }
}
