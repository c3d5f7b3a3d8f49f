import { BIN } from '../../test/support/command.js';
import { webDeployment, webService } from '../../test/support/manifests.js';
import type { Figure } from '../figure.js';
import { inTurn, time } from '../measure.js';
import type { Bench } from '../stage.js';

/** These take so little time that a few runs would be mostly noise. */
const MORE_RUNS = 6;

export async function startUp({ cluster, runs, newStage }: Bench): Promise<Figure[]> {
  const stage = await newStage();
  await stage.deploy(webDeployment({ replicas: 10 }), webService());
  const node = (...args: string[]) => time([process.execPath, ...args], cluster.env);
  const results = await inTurn(runs * MORE_RUNS, {
    help: () => node(BIN, '--help'),
    node: () => node('-e', '0'),
    status: () => node(BIN, 'status', 'web', '-n', stage.namespace),
    kubectl: () => stage.peer('kubectl get deployment web'),
  });
  const ms = (name: string) => results[name].map(({ seconds }) => seconds * 1000);
  return [
    {
      name: '`--help`',
      unit: 'ms',
      values: ms('help'),
      beside: { name: '`node -e 0`', values: ms('node') },
      goal: { times: 3 },
    },
    {
      name: '`status`',
      unit: 'ms',
      values: ms('status'),
      beside: { name: '`kubectl get deployment`', values: ms('kubectl') },
      goal: { times: 4 },
    },
  ];
}
