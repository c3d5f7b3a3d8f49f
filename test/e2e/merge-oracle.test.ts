import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import pRetry from 'p-retry';
import { afterAll, beforeAll } from 'vitest';
import { cluster, test } from '../support/app.js';
import { andFurther, RUNS_FURTHER } from '../support/further.js';
import { helmUpgrade } from '../support/helm.js';
import { manifestPairs, widgetDefinition } from '../support/manifest-pairs.js';
import { idle } from '../support/objects.js';
import { temporaryFolder } from '../support/roles.js';

/** `SEED=7 PAIRS=10` searches elsewhere, and further. */
const SEED = Number(process.env.SEED ?? 1);
const PAIRS = Number(process.env.PAIRS ?? (RUNS_FURTHER ? 2 : 1));
const BOOKKEEPING = /last-applied|change-cause|^kube-rollout\/|^deployment\.|^meta\.helm\.sh\/|\/managed-by$/;

// One definition for all: each makes the API server build its OpenAPI documents again.
const GROUP = `test-${randomUUID().slice(0, 8)}.example.com`;
const DEFINITIONS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
beforeAll(async () => {
  await cluster.api('POST', DEFINITIONS, widgetDefinition(GROUP));
  await pRetry(() => cluster.api('GET', `/apis/${GROUP}/v1`), { minTimeout: 100 });
});
afterAll(() => cluster.api('DELETE', `${DEFINITIONS}/widgets.${GROUP}`));

const pathOf = ({ namespace }, { apiVersion, kind, metadata }) =>
  `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/namespaces/${namespace}/${kind.toLowerCase()}s/${metadata.name}`;
const read = (app, items) => pMap(items, (item) => cluster.api('GET', pathOf(app, item)), { concurrency: 4 });
const twinOf = (item) => ({ ...item, metadata: { ...item.metadata, name: `twin-${item.metadata.name}` } });

function editAll(app, items, change) {
  const edit = async (item) => {
    const live = await cluster.api('GET', pathOf(app, item));
    change(live);
    await cluster.api('PUT', `${pathOf(app, item)}?fieldManager=kubectl-edit`, live);
  };
  // A controller's write of the status may come in between.
  return pMap(items, (item) => pRetry(() => edit(item), { minTimeout: 50, retries: 5 }), { concurrency: 4 });
}

function addTheirs({ kind, metadata, spec, data }) {
  metadata.labels.theirs = 'x';
  metadata.annotations = { ...metadata.annotations, theirs: 'x' };
  if (data) data.theirs = 'eA==';
  if (kind === 'Service') spec.ports.push({ name: 'theirs', port: 9 });
  const pod = (spec?.jobTemplate?.spec ?? spec)?.template?.spec;
  if (!pod) return;
  const app = pod.containers.at(-1);
  app.env.splice(1, 0, { name: 'THEIRS', value: 'x' });
  app.workingDir = '/theirs';
  pod.containers.push({ name: 'theirs', image: 'lab/web:v3' });
  pod.volumes.unshift({ name: 'theirs', emptyDir: {} });
}

/** What the two results must agree on. Addresses and node ports are allocated, so only whether they were kept counts. */
function comparable({ metadata, status, ...rest }, before) {
  const own = (map = {}) => Object.fromEntries(Object.entries(map).filter(([key]) => !BOOKKEEPING.test(key)));
  const allocated = [before.spec?.clusterIP, ...(before.spec?.ports ?? []).map(({ nodePort }) => nodePort)];
  const body = JSON.stringify(rest, (key, value) => {
    if (key === 'clusterIPs' || key === 'serviceAccount') return undefined;
    return key === 'clusterIP' || key === 'nodePort' ? allocated.indexOf(value) : value;
  });
  return { labels: own(metadata.labels), annotations: own(metadata.annotations), ...JSON.parse(body) };
}

/** On purpose: kubectl leaves the deprecated alias of a dropped `serviceAccountName`, which brings the account back. */
function withoutDroppedAccount(result, manifest) {
  if (JSON.stringify(manifest).includes('"serviceAccountName"')) return result;
  return JSON.parse(JSON.stringify(result, (key, value) => (key === 'serviceAccountName' ? undefined : value)));
}

/** Its results by name. It rejects some: after `kubectl create` it removes nothing, so a probe may get two handlers. */
async function askKubectl(app, items) {
  try {
    const answer = await app.send('apply --dry-run=server --validate=false -o json', ...items);
    return new Map(JSON.parse(answer).items.map((item) => [item.metadata.name, item]));
  } catch (error) {
    const rest = items.filter(({ metadata }) => !error.stderr?.includes(`"${metadata.name}" is invalid`));
    if (rest.length === items.length) throw error;
    return askKubectl(app, rest);
  }
}

const create = (app, items) => app.send('create --validate=false', ...items);
const apply = (app, items) => app.apply(...items);

async function helmInTerraform(app, items, folder) {
  await helmUpgrade(app, items, folder, '--server-side=false');
  await editAll(app, items, ({ metadata }) => {
    for (const entry of metadata.managedFields) if (entry.manager === 'helm') entry.manager = 'terraform-provider_v2';
  });
}

// kubectl removes only what its own annotation lists. On purpose, rollout also removes what Helm or a server-side apply
// had set, so there the twin that kubectl is asked about was made by `kubectl apply`.
test.for(
  andFurther(
    [
      ['kubectl apply', apply, apply],
      ['Helm', helmUpgrade, apply],
    ],
    [
      ['kubectl create', create, create],
      ['rollout', (app, items) => app.release('rolling --settle 0', items), apply],
      ['a server-side apply', (app, items) => app.send('apply --server-side --validate=false', ...items), apply],
      ["Helm under another program's name", helmInTerraform, apply],
    ],
  ).map((way, index) => [...way, SEED * 10 + index]),
)(
  'a manifest is merged as by kubectl apply into objects made by %s',
  async ([, install, installTwins, seed], { app, expect, onTestFinished }) => {
    const pairs = manifestPairs(GROUP, seed, PAIRS);
    const firsts = pairs.map(({ first }) => first);
    await install(app, firsts, await temporaryFolder(onTestFinished));
    await installTwins(app, firsts.map(twinOf));
    const edited = pairs.filter(({ isEdited }) => isEdited).map(({ first }) => first);
    await editAll(app, [...edited, ...edited.map(twinOf)], addTheirs);

    const byKubectl = await askKubectl(
      app,
      pairs.map(({ second }) => twinOf(second)),
    );
    const accepted = pairs.filter(({ second }) => byKubectl.has(twinOf(second).metadata.name));
    expect(accepted.length).toBeGreaterThan(pairs.length / 2);
    const seconds = accepted.map(({ second }) => second);
    const [before, twinsBefore] = [await read(app, seconds), await read(app, seconds.map(twinOf))];
    await app.release('rolling --settle 0', seconds);

    for (const [index, ours] of (await read(app, seconds)).entries()) {
      const { first, second } = accepted[index];
      const theirs = comparable(byKubectl.get(twinOf(second).metadata.name), twinsBefore[index]);
      expect
        .soft(comparable(ours, before[index]), `SEED=${SEED}\n${JSON.stringify(first)}\n${JSON.stringify(second)}\n`)
        .toEqual(installTwins === create ? theirs : withoutDroppedAccount(theirs, second));
    }
    expect((await app.release('rolling', seconds)).json.outcome).toBe('unchanged');
  },
);

test('the merge differs from that of kubectl apply where the manual says so', async ({ app, expect }) => {
  const env = [{ name: 'OURS', value: 'x' }];
  const first = idle({ pod: { serviceAccountName: 'old', volumes: [{ name: 'data' }] }, container: { env } });
  const second = idle({
    metadata: { labels: undefined },
    spec: { replicas: undefined },
    container: { env: undefined },
  });
  const facts = ({ metadata, spec: { replicas, template } }) => ({
    replicas,
    labels: metadata.labels,
    account: template.spec.serviceAccountName,
    env: template.spec.containers[0].env?.map(({ name }) => name),
  });
  await app.apply(first);
  await editAll(app, [first], addTheirs);

  const byKubectl = JSON.parse(await app.send('apply --dry-run=server --validate=false -o json', second));
  await app.release('rolling --settle 0', [second]);

  expect(facts(byKubectl)).toEqual({ replicas: 1, account: 'old' });
  expect(facts(await app.get('deployment/web'))).toEqual({ replicas: 0, labels: { theirs: 'x' }, env: ['THEIRS'] });
});
