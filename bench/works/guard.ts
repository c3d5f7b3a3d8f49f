import { setTimeout as sleep } from 'node:timers/promises';
import { OF_GUARDS, publishNode } from '../../test/support/guard.js';
import { MORTAL, webDeployment, webService } from '../../test/support/manifests.js';
import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import { type Bench, type Stage, until } from '../stage.js';

const CANARY = 'canary web --image lab/web:v2 --settle 0 --detach';
const CHURN_MINUTES = Number(process.env.CHURN_MINUTES ?? 30);
const DELETIONS_A_MINUTE = 6;

async function podsOf(stage: Stage, selector: string) {
  const { items } = await stage.cluster.api('GET', `${stage.path('pods')}?labelSelector=${selector}`);
  return items.filter(({ metadata }) => !metadata.deletionTimestamp);
}

async function withApp({ cluster, newStage }: Bench, replicas: number): Promise<Stage> {
  const [stage] = await Promise.all([newStage(), publishNode(cluster)]);
  await stage.deploy(webDeployment({ replicas, container: MORTAL }), webService());
  return stage;
}

/** One of the new pods crashes. Kubernetes takes only that one out of the Service, and only until it is ready again. */
export async function guardedCrash(bench: Bench): Promise<Figure[]> {
  const stage = await withApp(bench, 8);

  async function crash(weight: number) {
    await stage.rollout(`${CANARY} --weight ${weight}`);
    await sleep(3000);
    const { name } = (await podsOf(stage, 'app=web')).find(
      ({ spec }) => spec.containers[0].image === 'lab/web:v2',
    ).metadata;
    const at: Record<string, number> = {};
    const stops = await Promise.all([
      stage.watch('pods', ({ metadata, status }, now) => {
        const [container] = status.containerStatuses ?? [];
        if (metadata.name === name && (container?.state.terminated || container?.restartCount)) at.reported ??= now;
      }),
      stage.watch('services', ({ spec }, now) => {
        const hash = spec.selector['pod-template-hash'];
        if (hash && !name.includes(hash)) at.pinned ??= now;
      }),
    ]);
    const exec = stage.peer(`kubectl exec -i ${name} -- sh`, {
      input: 'echo >&2; killall sleep',
      onProgress() {
        at.crashed ??= performance.now();
      },
    });
    // The container may end under the exec, which then fails.
    await exec.catch(() => undefined);
    await until('the Service to be pinned', () => at.pinned !== undefined && at.reported !== undefined);
    for (const stop of stops) stop();
    await stage.calm();
    return {
      fromCrash: at.pinned - at.crashed,
      fromReport: at.pinned - at.reported,
      kubelet: at.reported - at.crashed,
    };
  }

  const { runs, half } = await inTurn(bench.runs, { runs: () => crash(25), half: () => crash(50) });
  return [
    {
      name: 'Under a guard, from a crash to the traffic off a canary of 25%',
      unit: 'ms',
      values: pick(runs, 'fromCrash'),
      beside: { name: "To the kubelet's report", values: pick(runs, 'kubelet') },
      goal: { plus: 1000, isCeiling: true },
    },
    { name: "The same, from the kubelet's report", unit: 'ms', values: pick(runs, 'fromReport') },
    {
      name: 'From a crash at 50%, where old pods must start first',
      unit: 'ms',
      values: pick(half, 'fromCrash'),
      goal: { plus: 1000, isCeiling: true },
    },
  ];
}

/** One long run, with a value a minute. The oldest pod is deleted each time, so both versions lose theirs. */
export async function guardInChurn(bench: Bench): Promise<Figure[]> {
  const stage = await withApp(bench, 4);
  await stage.rollout(`${CANARY} --weight 50`);
  const [{ metadata }] = await podsOf(stage, OF_GUARDS);
  const requestsSoFar = async () =>
    (await stage.cluster.auditLog(stage.namespace)).filter(
      ({ user, verb, stage }) =>
        user.username.includes(':rollout-guard-') && (verb !== 'watch' || stage === 'ResponseStarted'),
    ).length;
  await sleep(3000);

  const [megabytes, totals] = [[], [await requestsSoFar()]];
  const began = performance.now();
  for (let deletion = 1; deletion <= CHURN_MINUTES * DELETIONS_A_MINUTE; deletion++) {
    const pods = await podsOf(stage, 'app=web');
    const [oldest] = pods.toSorted((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp));
    await stage.cluster.api('DELETE', stage.path(`pods/${oldest.metadata.name}`));
    await sleep(Math.max(0, began + (deletion * 60_000) / DELETIONS_A_MINUTE - performance.now()));
    if (deletion % DELETIONS_A_MINUTE > 0) continue;
    const { stdout } = await stage.peer(`kubectl exec ${metadata.name} -- cat /proc/1/status`);
    megabytes.push((Number(/VmRSS:\s*(\d+)/.exec(stdout)[1]) * 1024) / 1e6);
    totals.push(await requestsSoFar());
  }
  const [guard] = await podsOf(stage, OF_GUARDS);
  if (guard.metadata.uid !== metadata.uid || guard.status.containerStatuses[0].restartCount > 0)
    throw new Error('the guard was started again');

  const third = Math.ceil(CHURN_MINUTES / 3);
  const name = `${CHURN_MINUTES} minutes of pod churn`;
  return [
    { name: `A guard's memory in ${name}`, unit: 'MB', values: megabytes, goal: { plus: 100, isCeiling: true } },
    {
      name: 'The same, in the last third',
      unit: 'MB',
      values: megabytes.slice(-third),
      beside: { name: 'In the first', values: megabytes.slice(0, third) },
      goal: { times: 1.05 },
    },
    {
      name: `A guard's API requests a minute in ${name}`,
      unit: 'requests',
      values: totals.slice(1).map((total, minute) => total - totals[minute]),
      goal: { plus: 10, isCeiling: true },
    },
  ];
}
