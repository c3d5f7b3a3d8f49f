import { asList, webDeployment, webService } from '../../test/support/manifests.js';
import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import type { Bench } from '../stage.js';

const DRAIN_SECONDS = 5;
const DEPLOYMENTS = 50;

export async function goodRelease({ runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: 10 }), webService());
  const release = (line: string) =>
    stage.calmAfter(stage.rollout(`${line} web --settle 0 --image ${stage.nextImage()}`));
  const byKubectl = () => stage.calmAfter(stage.kubectlRelease());
  // Nobody is to pay for the first pull of an image.
  await inTurn(2, { byKubectl });
  // A release takes a whole number of probe periods more or less, by chance, so a median needs more runs.
  const { kubectl, rolling, blueGreen } = await inTurn(2 * runs, {
    kubectl: byKubectl,
    rolling: () => release('rolling'),
    blueGreen: () => release(`blue-green --hold 0 --drain ${DRAIN_SECONDS}s`),
  });
  const beside = { name: 'kubectl', values: pick(kubectl, 'seconds') };
  return [
    { name: 'Rolling, 10 replicas', unit: 's', values: pick(rolling, 'seconds'), beside, goal: { times: 1.1 } },
    {
      name: 'Blue/green, 10 replicas',
      unit: 's',
      values: pick(blueGreen, 'seconds'),
      beside,
      goal: { times: 1.1, plus: DRAIN_SECONDS },
    },
    {
      name: 'Peak memory, 1 Deployment',
      unit: 'MB',
      values: pick([...rolling, ...blueGreen], 'megabytes'),
      goal: { plus: 120, isCeiling: true },
    },
  ];
}

export async function manyDeployments({ runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  const names = Array.from({ length: DEPLOYMENTS }, (_, index) => `web-${index}`);
  const objects = (image?: string) =>
    names.flatMap((name) => [webDeployment({ name, replicas: 1, image }), webService(name)]);
  const nextManifests = () => ({ input: asList(objects(stage.nextImage())) });
  await stage.deploy(...objects());
  async function byKubectl() {
    let { seconds } = await stage.peer('kubectl apply -f -', nextManifests());
    for (const name of names) seconds += (await stage.peer(`kubectl rollout status deployment/${name}`)).seconds;
    return seconds;
  }
  const { kubectl, rolling } = await inTurn(runs, {
    kubectl: () => stage.calmAfter(byKubectl()),
    rolling: () => stage.calmAfter(stage.rollout('rolling -f - --settle 0', nextManifests())),
  });
  return [
    {
      name: `Rolling, ${DEPLOYMENTS} Deployments`,
      unit: 's',
      values: pick(rolling, 'seconds'),
      beside: { name: 'kubectl', values: kubectl },
      goal: { times: 1 },
    },
    {
      name: `Peak memory, ${DEPLOYMENTS} Deployments`,
      unit: 'MB',
      values: pick(rolling, 'megabytes'),
      goal: { plus: 200, isCeiling: true },
    },
  ];
}
