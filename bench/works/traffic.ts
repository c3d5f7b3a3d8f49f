import { setTimeout as sleep } from 'node:timers/promises';
import { SICKENING, webDeployment, webService } from '../../test/support/manifests.js';
import type { Figure } from '../figure.js';
import { inTurn, pick } from '../measure.js';
import type { Bench } from '../stage.js';

const RATE = 300;
const LEAST_REQUESTS_A_ROUND = 20_000;
const STRATEGIES = ['canary --steps 20,50 --interval 0', 'blue-green --hold 0', 'rolling --drain 5s'];

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export async function lostRequests({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: 10 }), webService());
  async function underTraffic(release: () => Promise<unknown>) {
    const traffic = await cluster.startTraffic({ namespace: stage.namespace, service: 'web', rate: RATE });
    try {
      await sleep(1000);
      await release();
      await sleep(3000);
      return await traffic.stop();
    } finally {
      await stage.calmAfter(traffic.stop());
    }
  }
  const byStrategy = (line: string) => () =>
    underTraffic(() => stage.rollout(`${line} web --settle 0 --image ${stage.nextImage()}`));
  const contestants = Object.fromEntries(STRATEGIES.map((line) => [line, byStrategy(line)]));
  const { kubectl, ...ours } = await inTurn(runs, {
    kubectl: () => underTraffic(() => stage.kubectlRelease()),
    ...contestants,
  });
  while (sum(pick(Object.values(ours).flat(), 'sent')) < runs * LEAST_REQUESTS_A_ROUND) {
    for (const line of STRATEGIES) ours[line].push(await contestants[line]());
  }
  const percentages = (reports) => reports.map(({ failed, sent }) => (100 * failed) / sent);
  return STRATEGIES.map((line) => ({
    name: `Requests lost, \`${line}\``,
    note: `${sum(pick(ours[line], 'failed'))} of ${sum(pick(ours[line], 'sent')).toLocaleString('en')}`,
    unit: '%',
    values: percentages(ours[line]),
    beside: { name: 'kubectl', values: percentages(kubectl) },
    goal: { plus: 0, isCeiling: true },
  }));
}

/** Both moments are those at which a watch of the benchmark's own hears of them. */
export async function switchBack({ runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: 4, container: SICKENING }), webService());
  const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

  async function failGreen(): Promise<number> {
    let green: string | undefined;
    let isSick = false;
    let failedAt: number | undefined;
    let switchedAt: number | undefined;
    const stops = await Promise.all([
      stage.watch('pods', (pod, at) => {
        if (pod.spec.containers[0].image === 'lab/web:v2') green ??= pod.metadata.name;
        if (isSick && pod.metadata.name === green && !isReady(pod)) failedAt ??= at;
      }),
      stage.watch('services', ({ metadata, spec }, at) => {
        const hash = spec.selector['pod-template-hash'];
        if (isSick && metadata.name === 'web' && hash && !green.includes(hash)) switchedAt ??= at;
      }),
    ]);
    await stage.calmAfter(
      stage.rollout('blue-green web --image lab/web:v2 --hold 1m --settle 0', {
        code: 1,
        async onProgress(text) {
          if (isSick || !text.includes('watching the new pods for 1m')) return;
          isSick = true;
          await stage.peer(`kubectl exec ${green} -- touch /tmp/sick`);
        },
      }),
    );
    for (const stop of stops) stop();
    if (!failedAt || !switchedAt) throw new Error('the Service was not switched back');
    return switchedAt - failedAt;
  }

  const { values } = await inTurn(runs, { values: failGreen });
  return [
    {
      name: 'A green pod fails, to the Service switched back',
      unit: 'ms',
      values,
      goal: { plus: 250, isCeiling: true },
    },
  ];
}
