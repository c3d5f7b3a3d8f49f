import { webDeployment, webService } from '../../test/support/manifests.js';
import { NODE_SERVICE } from '../../test/support/service-script.js';
import type { Figure } from '../figure.js';
import type { Bench } from '../stage.js';

const STAGES = 5;
const RELEASES_A_RUN = 2;
/** It takes all of a core for some seconds, and then rests. */
const BUSY = 'while :; do timeout $((RANDOM % 8 + 1)) sh -c "while :; do :; done"; sleep $((RANDOM % 8 + 1)); done';

/** Canaries of a version that equals the old one, with the judge's defaults. */
export async function falseAlarms({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  for (const tag of ['v1', 'v2'])
    await cluster.publishImage(`lab/equal:${tag}`, { WITH: 'node', DELAY_MS: 20, ERROR_PERCENT: 0.5 });
  const neighbour = await newStage();
  const container = { command: ['sh', '-c', BUSY], readinessProbe: undefined };
  await neighbour.deploy(webDeployment({ replicas: 1, container, pod: { terminationGracePeriodSeconds: 0 } }));

  async function releaseAgainAndAgain() {
    const stage = await newStage();
    await stage.deploy(webDeployment({ replicas: 4, image: 'lab/equal:v1', container: NODE_SERVICE }), webService());
    const ends = [];
    while (ends.length < runs * RELEASES_A_RUN) {
      const line = 'canary web --image lab/equal:v2 --weight 50 --check-http / --compare --compare-latency --drain 0';
      // Any other failure than the judge's is no figure.
      const end = await stage.rollout(line).catch((error) => {
        const [alarm] = /new version is (worse|slower).*|not enough traffic.*/s.exec(error.message) ?? [];
        if (!alarm) throw error;
        console.error(alarm);
      });
      ends.push(end);
      await stage.calmAfter(stage.rollout('abort web'));
    }
    return ends;
  }
  const ends = (await Promise.all(Array.from({ length: STAGES }, releaseAgainAndAgain))).flat();
  const passed = ends.filter(Boolean);
  return [
    {
      name: `Equal versions not passed: ${ends.length - passed.length} of ${ends.length}`,
      unit: '%',
      values: [(100 * (ends.length - passed.length)) / ends.length],
      goal: { plus: 1 },
    },
    { name: 'Canary of an equal version, with the judge', unit: 's', values: passed.map(({ seconds }) => seconds) },
  ];
}
