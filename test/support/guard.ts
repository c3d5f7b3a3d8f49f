import { GUARD_IMAGE } from '../../src/guard/options.js';

export const OF_GUARDS = 'kube-rollout/guard';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';

/** Gives the test cluster a stand-in for the stock image. */
export const publishNode = (cluster) => cluster.publishImage(GUARD_IMAGE, { WITH: 'node' });

export const guardPod = async (app) => (await app.pods(OF_GUARDS))[0]?.name;

export const crashCanary = async (app) => app.crash((await app.pods()).find(({ image }) => image.endsWith('v2')).name);

/** Every object of a guard in the namespace, as `KIND/NAME`. */
export async function guardObjects(app, namespace = app.namespace) {
  const groups = {
    '/api/v1': ['pods', 'configmaps', 'secrets', 'serviceaccounts'],
    '/apis/batch/v1': ['jobs'],
    [RBAC]: ['roles', 'rolebindings'],
  };
  const lists = Object.entries(groups).flatMap(([group, kinds]) =>
    kinds.map(async (kind) => {
      const { items } = await app.cluster.api(
        'GET',
        `${group}/namespaces/${namespace}/${kind}?labelSelector=${OF_GUARDS}`,
      );
      return items.map(({ metadata }) => `${kind}/${metadata.name}`);
    }),
  );
  return (await Promise.all(lists)).flat();
}

/** Waits without running the command, so that whatever ends the release is the guard. Resolves to how it ended. */
export async function guardHasGone(app, workload = 'deployment/web') {
  await app.eventually(async () => (await app.get('jobs', '-l', OF_GUARDS)).items).toEqual([]);
  await app.eventually(() => guardObjects(app)).toEqual([]);
  return JSON.parse((await app.get(workload)).metadata.annotations['kube-rollout/last-release']);
}

/**
 * Runs in the guard's process. Once the file exists, it ends the process as the answer to that many more writes arrives.
 * On a busy machine the guard may give that write up before it is answered, and then the next one counts.
 */
const KILLER = `import fs from 'node:fs';
import https from 'node:https';
const { request } = https;
const FILE = '/dev/shm/kill-at';
let writes = 0;
https.request = (...args) => {
  const sent = request(...args);
  const { method, path } = sent;
  const isRenewal = method === 'PUT' && /leases|rollout-lock-/.test(path);
  const isWrite = method !== 'GET' && !/reviews|dryRun/.test(path) && !isRenewal;
  if (isWrite && fs.existsSync(FILE) && ++writes >= Number(fs.readFileSync(FILE, 'utf8'))) {
    sent.prependListener('response', () => {
      fs.unlinkSync(FILE);
      process.reallyExit(137);
    });
  }
  return sent;
};`;

/** Resolves to an image for `--guard-image`, whose guard `killGuardAtWrite` can kill. */
export async function publishKillable(cluster) {
  const image = 'lab/node:mortal';
  const NODE_OPTIONS = `--import=data:text/javascript;base64,${Buffer.from(KILLER).toString('base64')}`;
  await cluster.publishImage(image, { WITH: 'node', NODE_OPTIONS });
  return image;
}

export const killGuardAtWrite = async (app, nth: number) =>
  app.kubectl('exec', await guardPod(app), '--', 'sh', '-c', `echo ${nth} >/dev/shm/kill-at`);
