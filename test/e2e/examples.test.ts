import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cluster, modelTest, test } from '../support/app.js';
import { startCommand } from '../support/command.js';
import { further } from '../support/further.js';

/** The commands of an example's README. Each runs in the example's folder, and must exit 0. */
function commandsOf(example: string, { namespace }, expect) {
  const folder = join(import.meta.dirname, '../../examples', example);
  const lines = readFileSync(join(folder, 'README.md'), 'utf8').match(/^rollout .*/gm) ?? [];
  return lines.map((line) => async () => {
    const words = [...line.split(' ').slice(1), '-n', namespace, '--settle', '0'];
    const { code, stderr } = await startCommand(words, cluster.env, '', folder).ended;
    expect(code, `${line}\n${stderr}`).toBe(0);
  });
}

/** The same for an example that has no rollout.yaml, which the model would not read. */
function plainCommandsOf(example: string, app) {
  const folder = join(import.meta.dirname, '../../examples', example);
  const lines = readFileSync(join(folder, 'README.md'), 'utf8').match(/(?<=^rollout ).*/gm);
  const inFolder = (word: string) => (word.endsWith('.yaml') ? join(folder, word) : word);
  return lines.map((line) => () => app.rollout([...line.split(' ').map(inFolder), '--settle', '0']));
}

test('zero-downtime drops no request, and leaves a pod on each node', async ({ app, expect }) => {
  const [install, update] = commandsOf('zero-downtime', app, expect);
  await install();
  const traffic = await app.traffic({ rate: 20 });
  await update();
  await app.expectNoLoss(traffic);
  expect(await app.versions()).toEqual({ v2: 2 });
  const pods = (await app.get('pods')).items.filter(({ metadata }) => !metadata.deletionTimestamp);
  expect(pods.map(({ spec }) => spec.nodeName).sort()).toEqual(cluster.nodes.toSorted());
});

further(test)(
  'surge starts three pods and stops two at once, and waits out minReadySeconds',
  async ({ app, expect }) => {
    const [install, update] = commandsOf('surge', app, expect);
    await install();
    await update();
    expect((await app.get('deployment/web')).status).toMatchObject({ updatedReplicas: 4, availableReplicas: 4 });
    expect(await app.versions()).toEqual({ v2: 4 });
    const scalings = async () => (await app.get('events')).items.map(({ message }) => message).join('\n');
    await app.eventually(scalings).toMatch(/from 0 to 3/);
    await app.eventually(scalings).toMatch(/from 4 to 2/);
  },
);

further(test)('two-containers changes both, then one', async ({ app, expect }) => {
  const [install, both, one] = commandsOf('two-containers', app, expect);
  const images = async () => (await app.get('deployment/web')).spec.template.spec.containers.map(({ image }) => image);
  await install();
  await both();
  expect(await images()).toEqual(['lab/web:v2', 'lab/web:v2']);
  await one();
  expect(await images()).toEqual(['lab/web:v2', 'lab/web:v3']);
});

further(test)("autoscaler adds a canary beside the autoscaler's replicas", async ({ app, expect }) => {
  const [install, canary, promote] = commandsOf('autoscaler', app, expect);
  await install();
  await app.eventually(app.versions).toEqual({ v1: 2 });
  await canary();
  expect(await app.versions()).toEqual({ v1: 2, v2: 2 });
  await promote();
  expect(await app.versions()).toEqual({ v2: 2 });
  expect((await app.get('deployment/web')).spec.replicas).toBe(2);
});

modelTest('statefulset pauses with its last pod new', async ({ app, expect }) => {
  const [install, canary, promote] = plainCommandsOf('statefulset', app);
  const images = async () => (await app.pods('app=store')).map(({ image }) => image);
  await install();
  await canary();
  expect(await images()).toEqual(['lab/web:v1', 'lab/web:v2']);
  await promote();
  expect(await images()).toEqual(['lab/web:v2', 'lab/web:v2']);
});

modelTest('daemonset reaches every node', async ({ app, expect }) => {
  for (const command of plainCommandsOf('daemonset', app)) await command();
  expect(await app.versions('app=agent')).toEqual({ v2: 2 });
});
