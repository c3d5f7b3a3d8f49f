import { describe, expect, test } from 'vitest';
import { updateHistories } from '../../../src/health/pod-history.js';
import { judge } from '../../../src/health/verdict.js';
import { ReconcileContext } from '../../../src/model/reconcile-context.js';
import { settings } from '../../../src/model/settings.js';
import { IMAGE, WORDINGS } from './pull-wordings.js';

const AN_HOUR = 3_600_000;

function pod(container, { init, spec, status, conditions = [] } = {}) {
  return {
    metadata: { name: 'web-1', uid: 'uid-1' },
    spec: { nodeName: 'node2', containers: [{ name: 'app', image: IMAGE }], ...spec },
    status: {
      conditions: [...conditions, { type: 'Ready', status: container?.ready ? 'True' : 'False' }],
      containerStatuses: container ? [{ name: 'app', restartCount: 0, ...container }] : [],
      initContainerStatuses: init ? [{ name: 'setup', restartCount: 0, ...init }] : [],
      ...status,
    },
  };
}

const waiting = (reason, message) => ({ state: { waiting: { reason, message } } });
const running = (ready, more) => ({ ready, state: { running: {} }, ...more });
const crashed = (times, terminated = { exitCode: 1 }) => ({ restartCount: times - 1, state: { terminated } });
const event = (reason, message, count = 1) => ({
  metadata: {},
  involvedObject: { uid: 'uid-1', fieldPath: 'spec.containers{app}' },
  reason,
  message,
  count,
});
const failedPulls = (times, words) =>
  Array.from({ length: times }).flatMap(() => [
    pod(waiting('ErrImagePull', words)),
    pod(waiting('ImagePullBackOff', `Back-off pulling image "${IMAGE}"`)),
  ]);

/** Shows `judge` one pod's states in turn, and the last one again after `lasting` milliseconds. */
function watch(states, { lasting = 0, options = {}, status, ...evidence } = {}) {
  let histories = {};
  let ctx = new ReconcileContext(0, {});
  let verdict = {};
  for (const [index, state] of [...states, states.at(-1)].entries()) {
    const pods = state ? [state] : [];
    histories = updateHistories(histories, pods);
    ctx = new ReconcileContext(index === states.length ? lasting : 0, ctx.stopwatches);
    verdict = judge(
      {
        side: 'new',
        wanted: 1,
        pods,
        histories,
        events: [],
        mustStayReady: false,
        tally: { spec: { replicas: 1 }, status: { availableReplicas: 1, ...status } },
        thresholds: settings.parse(options),
        others: { serving: 1, stopping: 0 },
        ...evidence,
      },
      ctx,
    );
  }
  const { state = 'ready', failure, ifStuck } = verdict.obstacle ?? {};
  return { state, ...(failure ?? ifStuck), warnings: ctx.notices.map(({ text }) => text) };
}

describe('readiness', () => {
  test('a ready pod counts only once it has been ready for minReadySeconds', () => {
    expect(watch([pod(running(true))], { status: { availableReplicas: 0 } }).state).toBe('waiting');
    expect(watch([pod(running(true))]).state).toBe('ready');
  });

  test("a pod that is not ready does not count, whatever its controller's stale count says", () => {
    expect(watch([pod(running(false))], { lasting: AN_HOUR })).toMatchObject({
      state: 'waiting',
      reason: 'NotReady',
      warnings: [],
    });
  });

  test('a readiness gate is waited for, and named', () => {
    const gate = { type: 'Ready', status: 'False', reason: 'ReadinessGatesNotReady', message: 'gate "lb" is not True' };
    expect(watch([pod(running(true), { conditions: [gate] })])).toMatchObject({
      state: 'waiting',
      detail: gate.message,
    });
  });

  test('lost readiness fails at once where pods must stay ready, and elsewhere only if it lasts', () => {
    const states = [pod(running(true)), pod(running(false))];
    expect(watch(states, { mustStayReady: true })).toMatchObject({ state: 'failed', reason: 'ReadinessLost' });
    expect(watch(states).state).toBe('waiting');
    expect(watch(states, { lasting: 45_000 }).state).toBe('failed');
  });
});

describe('pulls', () => {
  test.each(WORDINGS.hopeless)('it fails at once when %s says: %s', (_, words) => {
    expect(watch(failedPulls(1, words))).toMatchObject({
      state: 'failed',
      reason: 'ImagePullFailed',
      container: 'app',
    });
  });

  test.each(WORDINGS.denied)('it fails on the second attempt when %s says: %s', (_, words) => {
    expect([1, 2].map((times) => watch(failedPulls(times, words)).state)).toEqual(['waiting', 'failed']);
  });

  test.each(WORDINGS.passing)('it fails on the third attempt when %s says: %s', (_, words) => {
    expect([2, 3].map((times) => watch(failedPulls(times, words)).state)).toEqual(['waiting', 'failed']);
  });

  test.each(['InvalidImageName', 'ErrImageNeverPull', 'SignatureValidationFailed'])('%s fails at once', (reason) => {
    expect(watch([pod(waiting(reason))])).toMatchObject({ state: 'failed', reason: 'ImagePullFailed' });
  });

  test.each(WORDINGS.hopeless.slice(0, 3))(
    "the registry's answer outlives the back-off that hides %s's: %s",
    (_, words) => {
      expect(watch(failedPulls(1, words))).toMatchObject({
        detail: 'not found',
        pod: 'web-1',
        node: 'node2',
      });
    },
  );

  test('attempts are counted from events too, and a running pull is given its chance', () => {
    const backOff = failedPulls(1, '').slice(1);
    const failed = event('Failed', `Failed to pull image "${IMAGE}": pull QPS exceeded`, 3);
    expect(watch(backOff, { events: [failed, event('Pulling', '', 3)] }).state).toBe('failed');
    expect(watch(backOff, { events: [failed, event('Pulling', '', 4)] }).state).toBe('waiting');
  });

  test('the numbers of attempts are options', () => {
    expect(watch(failedPulls(1, 'pull QPS exceeded'), { options: { pullLimit: 1 } }).state).toBe('failed');
    expect(watch(failedPulls(2, 'denied'), { options: { pullDeniedLimit: 3 } }).state).toBe('waiting');
  });
});

describe('crashes', () => {
  test.each([
    ['while old pods serve', 3, {}],
    ['while no old pod serves', 2, { others: { serving: 0, stopping: 0 } }],
    ['with --crash-limit 5', 5, { options: { crashLimit: 5 } }],
  ])('%s, crash number %i fails the release', (_, limit, evidence) => {
    expect(watch([pod(crashed(limit - 1))], evidence).state).toBe('waiting');
    expect(watch([pod(crashed(limit))], evidence)).toMatchObject({ state: 'failed', reason: 'ContainerCrashed' });
  });

  test('the first crash is reported with its exit code', () => {
    expect(watch([pod(crashed(1, { exitCode: 7 }))]).warnings).toEqual(['container "app" exited with code 7']);
  });

  test('running out of memory is told apart', () => {
    expect(watch([pod(crashed(3, { exitCode: 137, reason: 'OOMKilled' }))]).reason).toBe('OutOfMemory');
  });

  test('one crash fails a pod that had been ready, even if it is ready again', () => {
    const again = running(true, { restartCount: 1, lastState: { terminated: { exitCode: 1 } } });
    const states = [pod(running(true)), pod(again)];
    expect(watch(states)).toMatchObject({ state: 'failed', logsFrom: 'previous' });
    expect(watch(states, { options: { readyCrashLimit: 2 } }).state).toBe('ready');
    expect(watch([pod(again)]).state).toBe('ready');
  });

  test.each([
    ['an init container that keeps failing fails the release', undefined, 1, 'failed'],
    ['an init container that has succeeded at last has not crashed', undefined, 0, 'waiting'],
    ['a sidecar that keeps exiting fails the release, even with code 0', 'Always', 0, 'failed'],
  ])('%s', (_, restartPolicy, exitCode, state) => {
    const spec = { initContainers: [{ name: 'setup', restartPolicy }] };
    expect(watch([pod(waiting('PodInitializing'), { spec, init: crashed(3, { exitCode }) })]).state).toBe(state);
  });
});

describe('blocked pods', () => {
  const creating = pod(waiting('ContainerCreating'));
  const refusing = (message) => ({
    status: { conditions: [{ type: 'ReplicaFailure', reason: 'FailedCreate', message }] },
  });
  const quota = refusing('pods "web-x" is forbidden: exceeded quota: compute, requested: pods=1');

  test.each([
    ['ContainerConfigInvalid', pod(waiting('CreateContainerConfigError', 'secret "db" not found')), {}],
    ['MountFailed', creating, { events: [event('FailedMount', 'MountVolume.SetUp failed for volume "config"')] }],
    ['QuotaExceeded', undefined, quota],
    ['AdmissionRefused', undefined, refusing('pods "web-x" is forbidden: violates PodSecurity "restricted:latest"')],
  ])('%s is reported at once, and fails when it has lasted --blocked-timeout', (reason, state, evidence) => {
    expect(watch([state], evidence).warnings).toHaveLength(1);
    expect(watch([state], { ...evidence, lasting: 44_999 }).state).toBe('waiting');
    expect(watch([state], { ...evidence, lasting: 45_000 })).toMatchObject({ state: 'failed', reason });
    expect(watch([state], { ...evidence, lasting: 1000, options: { blockedTimeout: 1 } }).state).toBe('failed');
  });

  test('a quota that stopping pods still hold fails nothing', () => {
    expect(watch([undefined], { ...quota, lasting: AN_HOUR, others: { serving: 1, stopping: 1 } }).state).toBe(
      'waiting',
    );
  });

  test.each([
    ['Unschedulable', pod(undefined, { conditions: [{ type: 'PodScheduled', status: 'False' }] }), []],
    ['VolumeNotAttached', creating, [event('FailedAttachVolume', 'Multi-Attach error for volume "data"')]],
    ['Evicted', pod(crashed(3), { status: { phase: 'Failed', reason: 'Evicted' } }), []],
    ['Evicted', pod(crashed(3), { conditions: [{ type: 'DisruptionTarget', status: 'True' }] }), []],
  ])('%s is left to --timeout', (reason, state, events) => {
    expect(watch([state], { events, lasting: AN_HOUR })).toMatchObject({ state: 'waiting', reason });
  });
});
