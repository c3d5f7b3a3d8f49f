import { asList, webDeployment, webService } from '../../test/support/manifests.js';
import { configMap } from '../../test/support/objects.js';
import { isWrite, withRequests } from '../audit.js';
import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import type { Bench, Stage } from '../stage.js';

const namesOf = (length: number) => Array.from({ length }, (_, index) => `web-${index}`);

async function applyAndWait(stage: Stage, manifests: { input: string }, awaited: string[]): Promise<number> {
  let { seconds } = await stage.peer('kubectl apply -f -', manifests);
  for (const name of awaited) seconds += (await stage.peer(`kubectl rollout status deployment/${name}`)).seconds;
  return seconds;
}

export async function oneOfTwelve({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  const names = namesOf(12);
  const objects = (image?: string) =>
    names.flatMap((name) => [
      webDeployment({ name, replicas: 1, image: name === names[0] ? image : undefined }),
      webService(name),
      configMap(name, { NAME: name }),
    ]);
  const nextManifests = () => ({ input: asList(objects(stage.nextImage())) });
  await stage.deploy(...objects());
  const { kubectl, rolling } = await inTurn(2 * runs, {
    kubectl: () => stage.calmAfter(applyAndWait(stage, nextManifests(), names)),
    rolling: () =>
      withRequests(cluster, () => stage.calmAfter(stage.rollout('rolling -f - --settle 0', nextManifests()))),
  });
  const isToOther = ({ objectRef }) => /^web-(?!0\b)/.test(objectRef?.name);
  return [
    {
      name: 'One of 12 Deployments changes',
      unit: 's',
      values: pick(rolling, 'seconds'),
      beside: { name: 'kubectl', values: kubectl },
      goal: { times: 1 },
    },
    {
      name: 'Writes to the other 11',
      unit: 'requests',
      values: rolling.map(({ requests }) => requests.filter(isWrite).filter(isToOther).length),
      goal: { plus: 0, isCeiling: true },
    },
  ];
}

export async function manyDeployments({ runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  const names = namesOf(50);
  const objects = (image?: string) =>
    names.flatMap((name) => [webDeployment({ name, replicas: 1, image }), webService(name)]);
  const nextManifests = () => ({ input: asList(objects(stage.nextImage())) });
  await stage.deploy(...objects());
  const { kubectl, rolling } = await inTurn(runs, {
    kubectl: () => stage.calmAfter(applyAndWait(stage, nextManifests(), names)),
    rolling: () => stage.calmAfter(stage.rollout('rolling -f - --settle 0', nextManifests())),
  });
  return [
    {
      name: `Rolling, ${names.length} Deployments`,
      unit: 's',
      values: pick(rolling, 'seconds'),
      beside: { name: 'kubectl', values: kubectl },
      goal: { times: 1 },
    },
    {
      name: `Peak memory, ${names.length} Deployments`,
      unit: 'MB',
      values: pick(rolling, 'megabytes'),
      goal: { plus: 200, isCeiling: true },
    },
  ];
}

export async function deploymentsWithoutPods({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  const names = namesOf(500);
  const objects = (image?: string) => names.map((name) => webDeployment({ name, replicas: 0, image }));
  const nextManifests = () => ({ input: asList(objects(stage.nextImage())) });
  await stage.deploy(...objects());
  const { kubectl, rolling } = await inTurn(runs, {
    kubectl: () => stage.calmAfter(applyAndWait(stage, nextManifests(), [])),
    rolling: () => withRequests(cluster, () => stage.calmAfter(stage.rollout('rolling -f -', nextManifests()))),
  });
  const name = `${names.length} Deployments without pods`;
  return [
    {
      name,
      unit: 's',
      values: pick(rolling, 'seconds'),
      beside: { name: '`kubectl apply`', values: kubectl },
      goal: { times: 1.2 },
    },
    {
      name: `API requests, ${name}`,
      unit: 'requests',
      values: rolling.map(({ requests }) => requests.length),
      goal: { plus: 6 * names.length, isCeiling: true },
    },
  ];
}
