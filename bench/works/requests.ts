import { webDeployment, webService } from '../../test/support/manifests.js';
import { withRequests } from '../audit.js';
import type { Figure } from '../figure.js';
import type { Bench, Stage } from '../stage.js';

/** Longer than any silence that a watch puts up with. */
const LONG_WAIT_SECONDS = 160;

/** Counts in the API server's audit log. A count does not depend on the machine's load, so the runs are side by side. */
export async function apiRequests({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stages = await Promise.all(Array.from({ length: runs }, newStage));
  await Promise.all(stages.map((stage) => stage.deploy(webDeployment({ replicas: 2 }), webService())));
  await cluster.publishImage('bench/web:slow', { START_DELAY: LONG_WAIT_SECONDS });

  async function count(flags: string): Promise<number[]> {
    const { requests } = await withRequests(cluster, () =>
      Promise.all(stages.map((stage) => stage.calmAfter(stage.rollout(`rolling web ${flags}`)))),
    );
    const countIn = (stage?: Stage) =>
      requests.filter(({ objectRef }) => objectRef?.namespace === stage?.namespace).length;
    // Every run makes the same requests outside its namespace.
    return stages.map((stage) => countIn(stage) + Math.ceil(countIn() / runs));
  }

  const common = { unit: 'requests', goal: { plus: 40, isCeiling: true } } as const;
  return [
    { name: 'API requests, rolling', values: await count('--image lab/web:v2'), ...common },
    {
      name: `API requests, rolling, pods that take ${LONG_WAIT_SECONDS} s`,
      values: await count('--image bench/web:slow --max-surge 100%'),
      ...common,
    },
  ];
}
