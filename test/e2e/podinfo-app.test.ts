import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { run } from '../cluster/run.js';
import { cluster, deleteAfter, test } from '../support/app.js';
import { cronJob, SHOP } from '../support/apps.js';
import { readinessProbe } from '../support/manifests.js';
import { PODINFO, volumeFor } from '../support/public-manifests.js';
import { temporaryFolder } from '../support/roles.js';

const KINDS = 'deployments,statefulsets,services,configmaps,serviceaccounts,cronjobs,horizontalpodautoscalers';

const patch = (target, ...operations) => ({
  target,
  patch: JSON.stringify(operations.map(([op, path, value]) => ({ op, path, value }))),
});
const drop = (kind, name) => ({
  target: { kind, name },
  patch: JSON.stringify({ kind, metadata: { name }, $patch: 'delete' }),
});
/** Only the front end gets a pod, and that of a stand-in. */
const frontend = (tag) =>
  patch(
    { kind: 'Deployment', name: 'frontend' },
    ['add', '/spec/replicas', 1],
    ['add', '/spec/minReadySeconds', 0],
    ['replace', '/spec/template/spec/containers', [{ name: 'frontend', image: `lab/web:${tag}`, readinessProbe }]],
  );

/** What each of four releases changes in the production overlay. */
const EDITIONS = [
  { patches: [frontend('v1')] },
  { patches: [frontend('v2'), drop('CronJob', 'warm-cache')], added: [cronJob('report')] },
  {
    patches: [
      frontend('v2'),
      ...['Deployment', 'Service', 'HorizontalPodAutoscaler'].map((kind) => drop(kind, 'database-replica')),
    ],
    configMapGenerator: [{ name: 'redis-config', behavior: 'merge', literals: ['extra=1'] }],
  },
  { patches: [frontend('v3'), drop('Deployment', 'cache'), drop('PersistentVolumeClaim', 'database-primary')] },
];

async function writeOverlay(folder, namespace, { patches, added = [], ...more }) {
  await mkdir(folder);
  await writeFile(join(folder, 'added.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items: added }));
  const always = [
    patch({ kind: 'Deployment|StatefulSet' }, ['add', '/spec/replicas', 0]),
    patch({ kind: 'CronJob' }, ['add', '/spec/suspend', true]),
    drop('HorizontalPodAutoscaler', 'frontend'),
  ];
  const resources = [
    relative(folder, join(PODINFO, 'kustomize/overlays/production')),
    ...(added.length > 0 ? ['added.json'] : []),
  ];
  await writeFile(
    join(folder, 'kustomization.yaml'),
    JSON.stringify({ namespace, resources, patches: [...always, ...patches], ...more }),
  );
  return folder;
}

/** Without what the server chooses, and what a release adds. */
function comparable(text) {
  const chosen = /^(clusterIPs?|creationTimestamp)$/;
  const { items } = JSON.parse(text, (key, value) => (chosen.test(key) ? undefined : value));
  return Object.fromEntries(
    items
      .filter(
        ({ kind, metadata }) => KINDS.includes(kind.toLowerCase()) && !/^(default|kube-root-ca)/.test(metadata.name),
      )
      .map(({ kind, metadata: { name, labels }, spec, data }) => [`${kind}/${name}`, { labels, spec, data }]),
  );
}

test("after undo to each of four revisions of podinfo's overlay, the namespace equals a fresh install of it", {
  timeout: 480_000,
}, async ({ app, expect, onTestFinished, skip }) => {
  skip(!existsSync(PODINFO), "podinfo's manifests are not on this machine");
  const { namespace } = app;
  const [root, empty] = [await temporaryFolder(onTestFinished), `${namespace}-empty`];
  deleteAfter(onTestFinished, `/api/v1/persistentvolumes/${namespace}`);
  deleteAfter(onTestFinished, `/api/v1/namespaces/${empty}`);
  await app.post('/api/v1/persistentvolumes', volumeFor(namespace, 'database-primary'));
  await app.post('/api/v1/namespaces', { metadata: { name: empty } });
  app.addsMessages = false;
  for (const [index, edition] of EDITIONS.entries())
    await app.rollout([
      ...`rolling ${SHOP} -k`.split(' '),
      await writeOverlay(join(root, `release-${index}`), namespace, edition),
    ]);

  for (const revision of [2, 1, 3, 4]) {
    await app.rollout(`undo ${SHOP} --to-revision ${revision}`);

    const overlay = await writeOverlay(join(root, `fresh-${revision}`), empty, EDITIONS[revision - 1]);
    const fresh = comparable(
      await run(['kubectl', 'apply', '--dry-run=server', '-o', 'json', '-k', overlay], cluster.env),
    );
    const live = comparable(await app.kubectl('get', KINDS, '-o', 'json'));
    const sets = JSON.stringify(await app.get('replicasets'));
    for (const title of Object.keys(live))
      if (!fresh[title] && /^ConfigMap\/redis-config-/.test(title) && sets.includes(title.split('/')[1]))
        delete live[title];
    expect(live, `revision ${revision}`).toEqual(fresh);
  }
  expect(JSON.stringify((await app.rollout('history --app shop')).json)).toContain('rollout rolling -k');
  expect((await app.get('persistentvolumeclaim/database-primary')).status.phase).toBe('Bound');
  expect((await app.rollout('status --app shop')).json).toMatchObject({ app: { revision: 8 }, drift: [] });
});
