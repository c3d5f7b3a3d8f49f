import pMap from 'p-map';
import { webDeployment, webService } from '../../test/support/manifests.js';
import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import type { Bench, Stage } from '../stage.js';

const BYSTANDERS = 5000;
const [FEW, MANY] = [100, 1000];
/** No scheduler has this name, so these pods cost the nodes nothing. */
const UNSCHEDULED = { schedulerName: 'nobody' };

const release = (stage: Stage) => stage.calmAfter(stage.rollout(`rolling web --settle 0 --image ${stage.nextImage()}`));

function compare(name: string, runs: object[], peer: string, peerRuns: object[], key: string, times: number): Figure {
  return {
    name,
    unit: key === 'megabytes' ? 'MB' : 's',
    values: pick(runs, key),
    beside: { name: peer, values: pick(peerRuns, key) },
    goal: { times },
  };
}

export async function crowdedNamespace({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stages = await Promise.all([newStage(), newStage()]);
  const [emptyStage, crowdedStage] = stages;
  const spec = { ...UNSCHEDULED, containers: [{ name: 'app', image: 'lab/web:v1' }] };
  const bystanders = Array.from({ length: BYSTANDERS }, (_, index) => ({
    metadata: { name: `other-${index}`, labels: { app: 'other' } },
    spec,
  }));
  await pMap(bystanders, (pod) => cluster.api('POST', crowdedStage.path('pods'), pod), { concurrency: 8 });
  crowdedStage.bystanders = BYSTANDERS;
  for (const stage of stages) await stage.deploy(webDeployment({ replicas: 10 }), webService());
  const { empty, crowded } = await inTurn(runs, {
    empty: () => release(emptyStage),
    crowded: () => release(crowdedStage),
  });
  const beside = `beside ${BYSTANDERS.toLocaleString('en')} other pods`;
  return [
    compare(`Rolling ${beside}`, crowded, 'Without', empty, 'seconds', 1.2),
    compare(`Peak memory ${beside}`, crowded, 'Without', empty, 'megabytes', 1.2),
  ];
}

/** Two cores cannot run a thousand pods. This reports each as ready, as a kubelet would; the controllers are real. */
async function reportPodsReady(stage: Stage): Promise<void> {
  const { api } = stage.cluster;
  await api('POST', stage.path('pods'), {
    metadata: { name: 'first' },
    spec: { ...UNSCHEDULED, containers: [{ name: 'app', image: 'lab/web:v1' }] },
  });
  stage.bystanders = 1;
  let reporting = Promise.resolve();
  await stage.watch('pods', (pod, _at, type) => {
    if (type !== 'ADDED') return;
    const now = new Date().toISOString();
    const status = {
      ...pod.status,
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: now }],
      containerStatuses: pod.spec.containers.map(({ name, image }) => ({
        ...{ name, image, imageID: image, ready: true, started: true, restartCount: 0 },
        state: { running: { startedAt: now } },
      })),
    };
    const report = () => api('PUT', stage.path(`pods/${pod.metadata.name}/status`), { ...pod, status });
    reporting = reporting.then(report).catch((error) => console.error(error.message));
  });
}

export async function manyPods({ runs, newStage }: Bench): Promise<Figure[]> {
  const [fewStage, manyStage] = await Promise.all(
    [FEW, MANY].map(async (replicas) => {
      const stage = await newStage();
      await reportPodsReady(stage);
      await stage.deploy(webDeployment({ replicas, pod: UNSCHEDULED }));
      return stage;
    }),
  );
  const { few, many } = await inTurn(runs, { few: () => release(fewStage), many: () => release(manyStage) });
  const pods = `${MANY.toLocaleString('en')} pods`;
  return [
    compare(`CPU time, rolling ${pods}`, many, `${FEW} pods`, few, 'cpuSeconds', MANY / FEW),
    compare(`Peak memory, rolling ${pods}`, many, `${FEW} pods`, few, 'megabytes', MANY / FEW),
  ];
}
