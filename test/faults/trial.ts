import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { ExpectStatic } from 'vitest';
import type { appIn } from '../support/app.js';
import { expectSoundHistory, titlesIn } from '../support/apps.js';
import { comingsAndGoings } from '../support/charts.js';
import { helmUpgrade, writeChart } from '../support/helm.js';
import { asList } from '../support/manifests.js';
import { behindRouter, throughRouter } from '../support/routers.js';
import { setRolledOut } from '../support/sets.js';
import { type Call, type FaultProxy, isLock } from './proxy.js';
import { commandFor, exitCodeOf, manifestsOf, type Scenario, SHORT_LOCK, settingsAt } from './scenarios.js';

const REQUESTS_A_SECOND = 20;

export interface Trial {
  /** The write to kill the command at, from 1. */
  nth: number;
  applied: boolean;
  followUp: 'resume' | 'repeat' | 'abort';
}

interface Context {
  app: ReturnType<typeof appIn>;
  proxy: FaultProxy;
  expect: ExpectStatic;
}

/** One deployed app that serves any number of trials, each from the version that the last one left. */
export class Bench {
  /** Those of the last trial's first command. Fewer than `nth` means that it ended unkilled. */
  writes: Call[] = [];
  private version = 'v1';
  private footprint: unknown;
  private transcript: string[] = [];

  private readonly context: Context;

  constructor(
    context: Context,
    private readonly scenario: Scenario,
  ) {
    const { router } = scenario;
    this.context = router ? { ...context, app: behindRouter(context.app, context.expect, router) } : context;
  }

  async deploy() {
    const { app } = this.context;
    const manifests = manifestsOf(this.scenario, 'v1');
    const { hooks } = this.scenario;
    if (hooks) await writeChart([...manifestsOf(this.scenario, 'v2'), ...hooks], this.chartAt('v2'));
    if (hooks) await this.writeHelmWrapper();
    await (hooks ? helmUpgrade(app, [...manifests, ...hooks], this.chartAt('v1')) : app.apply(...manifests));
    for (const { kind, metadata } of manifests) {
      if (kind === 'Deployment') await app.rolledOut(metadata.name);
      else if (kind.endsWith('Set')) await setRolledOut(app, `${kind.toLowerCase()}/${metadata.name}`);
    }
    if (this.scenario.isNamed && !hooks) await app.release('rolling --app shop', manifests);
    this.version = 'v1';
    this.footprint = await this.readFootprint();
  }

  /** Every kind of client that the scenario has. */
  traffic(options: object) {
    return this.context.app.traffic(options);
  }

  /** What a failed trial left must not fail the next ones. */
  async redeploy() {
    const kinds =
      'deployments,statefulsets,daemonsets,services,configmaps,secrets,leases,replicasets,pods,cronjobs,jobs';
    await this.context.app.kubectl('delete', kinds, '--all');
    await this.deploy();
  }

  /** A failure names the trial, and holds all that its commands printed. */
  async run(trial: Trial) {
    const { app } = this.context;
    const { name, losesNoRequest } = this.scenario;
    this.transcript = [];
    // A generator's report does not say when a request failed, so each trial has its own.
    const traffic = losesNoRequest ? await app.traffic({ rate: REQUESTS_A_SECOND }) : undefined;
    try {
      const [old, earlierRuns] = [this.version, await this.hookRuns()];
      this.version = await this.killAndFollowUp(trial);
      await this.expectHooksRanOnce(earlierRuns, this.version !== old);
      await this.expectToRun(this.version);
      if (traffic) await app.expectNoLoss(traffic);
    } catch (error) {
      const title = `${name}, write ${trial.nth} ${trial.applied ? 'applied' : 'dropped'}, then ${trial.followUp}`;
      error.message = [`${title}: ${error.message}`, ...this.transcript].join('\n');
      throw error;
    } finally {
      await traffic?.stop();
    }
  }

  async expectToRun(version: string) {
    const { app, expect } = this.context;
    const [versions, footprint] = await Promise.all([app.versions('app'), this.readFootprint()]);
    expect(versions, 'the pods').toEqual({ [version]: this.scenario.replicas });
    if (this.appliesManifests) await this.expectSettings(version);
    if (this.scenario.isNamed) {
      expect(await titlesIn(app, 'cronjobs'), 'what is not pruned').toEqual([`cronjob/report-${version}`]);
      await expectSoundHistory(app, expect);
      expect((await app.rollout('status --app shop')).json.drift, 'what its revision does not say').toEqual([]);
    }
    expect(footprint, 'the footprint').toEqual(this.scenario.footprintAt?.(version, this.footprint) ?? this.footprint);
  }

  private async hookRuns() {
    const names = this.scenario.hooks?.map(({ metadata }) => metadata.name);
    return names ? (await comingsAndGoings(this.context.app, names)).filter((each) => each.startsWith('create')) : [];
  }

  private async expectHooksRanOnce(earlier: string[], hasSucceeded: boolean) {
    const { app, expect } = this.context;
    const all = this.scenario.hooks?.map(({ metadata }) => `create ${metadata.name}`);
    if (!all) return;
    const runs = (await this.hookRuns()).slice(earlier.length);
    expect(runs, 'the hooks').toEqual(hasSucceeded ? all : all.slice(0, runs.length));
    // An abort leaves a hook that is running, and Helm's hooks are no part of the footprint.
    await app.kubectl('delete', 'jobs', '--all', '--cascade=foreground');
    await app.eventually(() => app.pods('job-name')).toEqual([]);
  }

  /** Helm sends no token over plain HTTP, which the proxy speaks. It only reads, so it has no write to be killed at. */
  private async writeHelmWrapper() {
    const { KUBECONFIG, PATH } = this.context.app.cluster.env;
    const script = `#!/bin/sh\nKUBECONFIG='${KUBECONFIG}' PATH='${PATH}' exec helm "$@"\n`;
    await writeFile(join(this.chartAt(''), 'helm'), script, { mode: 0o755 });
  }

  /** In the cluster's own folder, which goes with it. */
  private chartAt(version: string) {
    const { cluster, namespace } = this.context.app;
    return join(dirname(cluster.kubeconfig), 'charts', namespace, version);
  }

  /** The original, and all that the workloads refer to, holds the version. */
  private async expectSettings(version: string) {
    const { app, expect } = this.context;
    const { items } = await app.get('deployments');
    const used = items.map(({ spec }) => spec.template.spec.containers[0].envFrom[0].configMapRef.name);
    for (const name of ['settings', ...used])
      expect((await app.get('configmap', name)).data, name).toEqual(settingsAt(version));
  }

  /** Manifests rightly change the objects, and leave copies of the configuration and an app's history for `undo`. */
  private async readFootprint() {
    const footprint = await this.context.app.footprint();
    if (!this.appliesManifests) return footprint;
    const isLasting = (title: string) => !/^ConfigMap\/(settings-rollout-|rollout-app-)|^Secret\/sh\.helm/.test(title);
    const { marks, objects } = footprint;
    const kept = Object.entries(objects).filter(([title]) => isLasting(title));
    const lasting = kept.map(([title, { uid, labels, spec }]) => [title, uid, labels, { ...spec, template: null }]);
    return { marks: marks.filter(isLasting), lasting };
  }

  private get appliesManifests() {
    return /-f -|--chart/.test(this.scenario.command);
  }

  /** Resolves to the version that must be running afterwards. */
  private async killAndFollowUp({ nth, applied, followUp }: Trial): Promise<string> {
    const { proxy, expect } = this.context;
    const { setUp, command, outcome, target = 'web' } = this.scenario;
    const code = exitCodeOf(this.scenario);
    const old = this.version;
    const wanted = outcome === 'succeeded' ? this.otherVersion : old;
    if (setUp) await this.expectEnd(setUp, 0, 'paused');

    const victim = this.start(command, proxy.env);
    this.writes = await proxy.killAtWrite(victim, nth, applied);
    const ended = await victim.ended;
    this.transcript.push(...this.writes.map(describeWrite));
    if (this.writes.length < nth) {
      expect({ code: ended.code, outcome: ended.json?.outcome }).toEqual({ code, outcome });
      return wanted;
    }

    // What is due follows from the writes that landed, not from what the next command claims.
    const landed = (method: string, resource: string) =>
      this.writes.some(
        (write) =>
          !isLock(write.name) &&
          !write.name?.startsWith('settings-') &&
          write.method === method &&
          write.resource === resource &&
          Number(write.status) < 300,
      );
    const hasBegun = setUp !== undefined || landed('POST', 'secrets');
    const hasEnded = landed('DELETE', 'configmaps');
    const isUnderWay = hasBegun && !hasEnded;

    if (followUp === 'abort' && (await this.isPruning())) {
      await this.expectEnd(`abort ${target}`, 2, 'refused');
    } else if (followUp === 'abort') {
      await this.expectEnd(`abort ${target}`, 0, isUnderWay ? 'aborted' : 'unchanged');
      return hasEnded ? wanted : old;
    }
    if (followUp === 'repeat') {
      await this.expectEnd(command, code, hasEnded && outcome !== 'failed' ? 'unchanged' : outcome);
      return wanted;
    }
    if (!isUnderWay) {
      await this.expectEnd(`resume ${target}`, 0, 'unchanged');
      return hasEnded ? wanted : old;
    }
    if (setUp && !landed('PUT', 'configmaps')) {
      // The record has not heard of the abort, so the release is still at its pause.
      await this.expectEnd(`resume ${target}`, 0, 'paused');
      await this.expectEnd(command, code, outcome);
      return wanted;
    }
    await this.expectEnd(`resume ${target}`, code, outcome);
    return wanted;
  }

  private async isPruning() {
    const { items } = await this.context.app.get('configmaps');
    return items.some(({ data }) => data?.['release.json']?.includes('"phase":"pruning"'));
  }

  private get otherVersion() {
    return this.version === 'v1' ? 'v2' : 'v1';
  }

  private start(template: string, env = {}) {
    // A release that hangs must fail its trial, and not use up the time of all the others.
    const command = commandFor(template, this.version, this.otherVersion).replace('CHART', () =>
      this.chartAt(this.otherVersion),
    );
    const line = `${throughRouter(command, this.context.app.namespace, this.scenario.router)} ${SHORT_LOCK} --timeout 60s`;
    const { child, ended } = this.context.app.start(
      line,
      { ...env, ...(this.scenario.hooks && { PATH: this.chartAt('') }) },
      asList(manifestsOf(this.scenario, this.otherVersion)),
    );
    const noted = ended.then((end) => {
      this.transcript.push(`$ rollout ${line}\n${end.stderr}[${end.signal ?? `exit ${end.code}`}]`);
      return end;
    });
    return { child, ended: noted };
  }

  private async expectEnd(template: string, code: number, outcome: string) {
    const ended = await this.start(template).ended;
    this.context.expect({ code: ended.code, outcome: ended.json?.outcome }, template).toEqual({ code, outcome });
  }
}

function describeWrite({ method, resource, name, status }: Call, index: number) {
  return `  write ${index + 1}: ${method} ${[resource, name].filter(Boolean).join('/')} ${status ?? 'dropped'}`;
}
