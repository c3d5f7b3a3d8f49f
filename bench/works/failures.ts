import { startProxy } from '../../test/faults/proxy.js';
import { webDeployment, webService } from '../../test/support/manifests.js';
import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import { type Bench, type Stage, until } from '../stage.js';

const REPLICAS = 4;
const MISSING = 'lab/web:typo';
const CRASHING = 'lab/web:crash';
const GOAL = { times: 1, plus: 1.5 };

const STRATEGIES = ['recreate', 'rolling', 'rolling --drain 5s', 'canary --weight 20', 'blue-green'];
/** The crash that decides is the third, or the second where no old pod is serving. */
const DECIDING_CRASH = { recreate: 2, rolling: 3, 'canary --weight 20': 3, 'blue-green': 3 };

async function failingRelease(stage: Stage, strategy: string, image: string, reason: string, variables = {}) {
  const run = await stage.calmAfter(stage.rollout(`${strategy} web --image ${image}`, { code: 1 }, variables));
  if (run.result.reason !== reason || !run.result.restored) throw new Error(`${strategy}: ${run.result.message}`);
  return run;
}

/** Times the pods of an image, from the creation of the first until a container's status is what is looked for. */
async function timePods(stage: Stage, image: string, isSeen: (status) => boolean) {
  let createdAt: number | undefined;
  let seenAt: number | undefined;
  const stop = await stage.watch('pods', ({ spec, status }, at) => {
    if (spec.containers[0].image !== image || spec.restartPolicy === 'Never') return;
    createdAt ??= at;
    if (status.containerStatuses?.some(isSeen)) seenAt ??= at;
  });
  return async () => {
    await until(`a pod of ${image} to fail`, () => seenAt !== undefined);
    stop();
    return (seenAt - createdAt) / 1000;
  };
}

export async function missingTag({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: REPLICAS }), webService());
  async function lonePod() {
    const elapsed = await timePods(stage, MISSING, ({ state }) => state.waiting?.reason === 'ErrImagePull');
    const spec = { containers: [{ name: 'app', image: MISSING }] };
    await cluster.api('POST', stage.path('pods'), { metadata: { name: 'lone' }, spec });
    const seconds = await elapsed();
    await stage.calmAfter(cluster.api('DELETE', stage.path('pods/lone')));
    return seconds;
  }
  const { limit, ...results } = await inTurn(runs, {
    limit: lonePod,
    ...Object.fromEntries(
      STRATEGIES.map((each) => [each, () => failingRelease(stage, each, MISSING, 'ImagePullFailed')]),
    ),
  });
  return STRATEGIES.map((strategy) => ({
    name: `Missing tag, \`${strategy}\``,
    unit: 's',
    values: pick(results[strategy], 'seconds'),
    beside: { name: 'To `ErrImagePull`', values: limit },
    goal: GOAL,
  }));
}

export async function silentWatch({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: REPLICAS }), webService());
  const proxy = await startProxy(cluster.kubeconfig);
  function release(silenced?: string) {
    let isFirst = true;
    proxy.inject(({ isWatch, resource }) => {
      if (!isWatch || resource !== silenced || !isFirst) return undefined;
      isFirst = false;
      return 'silence';
    });
    return failingRelease(stage, 'rolling', MISSING, 'ImagePullFailed', proxy.env);
  }
  const kinds = { pods: 'pods', replicasets: 'ReplicaSets', deployments: 'Deployments' };
  const { none, ...results } = await inTurn(runs, {
    none: () => release(),
    ...Object.fromEntries(Object.keys(kinds).map((resource) => [resource, () => release(resource)])),
  }).finally(() => proxy.close());
  return Object.entries(kinds).map(([resource, kind]) => ({
    name: `Missing tag, silent watch of ${kind}`,
    unit: 's',
    values: pick(results[resource], 'seconds'),
    beside: { name: 'Without', values: pick(none, 'seconds') },
    goal: { times: 1, plus: 10 },
  }));
}

const crashesOf = ({ restartCount, state, lastState }) =>
  restartCount + (state.terminated || (state.waiting && lastState.terminated) ? 1 : 0);

export async function crash({ runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: REPLICAS }), webService());
  // The kubelet's back-off varies by seconds, so the limit is taken from the release's own pods.
  async function release(strategy: string) {
    const elapsed = await timePods(stage, CRASHING, (status) => crashesOf(status) >= DECIDING_CRASH[strategy]);
    const { seconds } = await failingRelease(stage, strategy, CRASHING, 'ContainerCrashed');
    return { seconds, limit: await elapsed() };
  }
  const contestants = Object.keys(DECIDING_CRASH).map((strategy) => [strategy, () => release(strategy)]);
  return Object.entries(await inTurn(runs, Object.fromEntries(contestants))).map(([strategy, results]) => ({
    name: `Crashing version, \`${strategy}\``,
    unit: 's',
    values: pick(results, 'seconds'),
    beside: { name: 'To the deciding crash', values: pick(results, 'limit') },
    goal: GOAL,
  }));
}

/** They do nothing but wait, so they do it side by side. */
export async function peersOnMissingTag({ newStage }: Bench): Promise<Figure[]> {
  const [ours, kubectl, helm] = await Promise.all([newStage(), newStage(), newStage()]);
  const chart = `web charts/demo --set replicas=${REPLICAS}`;
  for (const stage of [ours, kubectl, helm]) await stage.calmAfter(stage.peer(`helm install ${chart}`));
  const { seconds } = await failingRelease(ours, 'rolling', MISSING, 'ImagePullFailed');
  const peers = await Promise.all([
    kubectl.kubectlRelease(MISSING, { code: 1 }),
    helm.peer(`helm upgrade ${chart} --set image.tag=typo --rollback-on-failure`, { code: 1 }),
  ]);
  return ['kubectl, not rolled back', 'Helm, rolled back'].map((name, index) => ({
    name: 'Missing tag, `rolling`, one run',
    unit: 's',
    values: [seconds],
    beside: { name, values: [peers[index].seconds] },
  }));
}
