import { randomUUID } from 'node:crypto';
import { webDeployment, webService } from '../../test/support/manifests.js';
import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import { type Bench, TAGS, until } from '../stage.js';

const DRAIN_SECONDS = 5;

export async function goodRelease({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: 10 }), webService());
  const release = (line: string, image = stage.nextImage()) =>
    stage.calmAfter(stage.rollout(`${line} web --settle 0 --image ${image}`));
  const byKubectl = (image?: string) => stage.calmAfter(stage.kubectlRelease(image));
  async function newImage() {
    const image = `bench/web:${randomUUID()}`;
    await cluster.publishImage(image);
    return image;
  }
  // Nobody is to pay for the first pull of these, and a node takes a while to report what it has.
  await inTurn(2, { byKubectl });
  await until('the nodes to list the images', async () => {
    const { items } = await cluster.api('GET', '/api/v1/nodes');
    return items.every((node) => TAGS.every((tag) => JSON.stringify(node).includes(`lab/web:${tag}`)));
  });
  // A release takes a whole number of probe periods more or less, by chance, so a median needs more runs.
  const { kubectl, rolling, kubectlPulling, pulling, blueGreen } = await inTurn(2 * runs, {
    kubectl: byKubectl,
    rolling: () => release('rolling'),
    kubectlPulling: async () => byKubectl(await newImage()),
    pulling: async () => release('rolling', await newImage()),
    blueGreen: () => release(`blue-green --hold 0 --drain ${DRAIN_SECONDS}s`),
  });
  const beside = { name: 'kubectl', values: pick(kubectl, 'seconds') };
  return [
    { name: 'Rolling, 10 replicas', unit: 's', values: pick(rolling, 'seconds'), beside, goal: { times: 1 } },
    {
      name: 'Rolling, 10 replicas, image to pull',
      unit: 's',
      values: pick(pulling, 'seconds'),
      beside: { name: 'kubectl', values: pick(kubectlPulling, 'seconds') },
      goal: { times: 1 },
    },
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
