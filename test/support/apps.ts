import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../cluster/run.js';
import { cluster } from './app.js';
import { temporaryFolder } from './roles.js';

export const SHOP = '--app shop --settle 0';

export const annotated = (object, annotations) => ({
  ...object,
  metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...annotations } },
});

const podOf = (container) => ({
  spec: {
    restartPolicy: 'Never',
    containers: [{ name: 'task', image: 'lab/web:v1', command: ['true'], ...container }],
  },
});

export const job = (name, container = {}, spec = {}) => ({
  ...{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name } },
  spec: { backoffLimit: 0, template: podOf(container), ...spec },
});

export const cronJob = (name, container = {}) => ({
  ...{ apiVersion: 'batch/v1', kind: 'CronJob', metadata: { name } },
  spec: { schedule: '0 3 * * *', suspend: true, jobTemplate: { spec: { template: podOf(container) } } },
});

export const claim = (name, spec = {}) => ({
  ...{ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name } },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
});

export const reading = (name) => ({ envFrom: [{ configMapRef: { name } }] });

export const helm = (app, ...args) => run(['helm', ...args, '-n', app.namespace], cluster.env);

/** The status of each of Helm's records, by revision. */
export async function revisionsOf(app) {
  const { items } = await app.get('secrets', '-l', 'owner=helm');
  return Object.fromEntries(items.map(({ metadata: { labels } }) => [labels.version, labels.status]));
}

/** The newest revision is the deployed one, and none is pending. */
export async function expectSoundHistory(app, expect) {
  const statuses = Object.values(await revisionsOf(app));
  expect(statuses, 'the history').toEqual([...statuses.slice(1).map(() => 'superseded'), 'deployed']);
}

/** The user's objects of these kinds. */
export async function titlesIn(
  app,
  kinds = 'deployments,services,configmaps,secrets,cronjobs,jobs,persistentvolumeclaims',
) {
  const { items } = await app.get(kinds);
  return items
    .filter(
      ({ metadata }) => !metadata.deletionTimestamp && !/^(sh\.helm\.|kube-root-ca|rollout-app-)/.test(metadata.name),
    )
    .map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`)
    .sort();
}

export const pruned = ({ objects }) =>
  objects
    .filter(({ action }) => action === 'delete')
    .map(({ kind, name }) => `${kind.toLowerCase()}/${name}`)
    .sort();

/** The model runs no script, so this Job fails by its image. */
export async function failingJob(onTestFinished) {
  const file = join(await temporaryFolder(onTestFinished), 'job.json');
  const spec = { template: { spec: { containers: [{ name: 'check', image: 'lab/web:crash' }] } } };
  await writeFile(file, JSON.stringify({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'check' }, spec }));
  return file;
}
