import { seeded } from '../faults/seeded.js';
import { cluster, QUICK, test } from '../support/app.js';
import { RUNS_FURTHER } from '../support/further.js';
import { crashCanary, guardHasGone, killGuardAtWrite, OF_GUARDS, publishKillable } from '../support/guard.js';
import { MORTAL } from '../support/manifests.js';

/** Each makes fewer writes than `most`, which the last trial checks. It makes more than `least`. */
const SCENARIOS = {
  promotion: {
    ...{ least: 25, most: 36, outcome: 'succeeded', version: 'v2' },
    // The gates run again at the pause, and a guard that is killed in them must not forget the promotion.
    line: 'canary web --weight 50 --check-http / --check-http-requests 5',
    act: (app) => app.rollout('promote web'),
  },
  // No client reaches the pod that crashes, so none may lose a request.
  rollback: {
    ...{ least: 15, most: 24, outcome: 'failed', version: 'v1' },
    line: 'blue-green web --no-switch',
    act: crashCanary,
  },
};

const every = Object.entries(SCENARIOS).flatMap(([name, { most }]) =>
  Array.from({ length: most }, (_, at) => [name, at + 1]),
);
const sample = [seeded('guard').pick(every.filter(([name, nth]) => nth <= SCENARIOS[name].least))];

test.for(RUNS_FURTHER ? every : sample)(
  'a guard ends a %s though it is killed at write %i',
  async ([name, nth], { app, expect }) => {
    const { line, act, outcome, version, least, most } = SCENARIOS[name];
    const [image] = await Promise.all([publishKillable(cluster), app.deploy({ replicas: 1, container: MORTAL })]);
    const before = await app.footprint();
    await app.rollout(`${line} --image lab/web:v2 --detach --guard-image ${image} --lock-duration 4 ${QUICK}`);
    const [traffic] = await Promise.all([app.traffic({ rate: 10 }), killGuardAtWrite(app, nth)]);

    const states = await app.statesDuring('pods', async () => {
      await act(app);
      expect((await guardHasGone(app)).outcome).toBe(outcome);
    });

    await app.expectNoLoss(traffic);
    expect(await app.versions()).toEqual({ [version]: 1 });
    expect(await app.footprint()).toEqual(before);
    const guards = states.flat().filter(({ metadata }) => metadata.labels[OF_GUARDS]);
    const wasKilled = guards.some(({ status }) => status.containerStatuses?.[0].lastState.terminated?.exitCode === 137);
    if (nth <= least || nth === most) expect(wasKilled).toBe(nth <= least);
  },
);
