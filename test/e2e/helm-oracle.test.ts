// Helm says what is right: one seeded sequence of upgrades, made by Helm in one namespace and by us in another.
import { createNamespace, emptyNamespace } from '../cluster/namespaces.js';
import { seeded } from '../faults/seeded.js';
import { appIn, cluster, NO_WAITS, test } from '../support/app.js';
import { helmUser } from '../support/charts.js';
import { andFurther } from '../support/further.js';
import { AWKWARD } from '../support/manifests.js';

const UPGRADES = Number(process.env.HELM_UPGRADES ?? 2);
const STRATEGIES = [
  `canary --steps 50 --interval 0 ${NO_WAITS}`,
  `blue-green --hold 0 ${NO_WAITS}`,
  'rolling --settle 0',
  'recreate --settle 0',
];
/** What Kubernetes numbers or allots, and the marks that a release is known to leave. */
const NOT_COMPARED =
  /^(uid|resourceVersion|generation|creationTimestamp|managedFields|status|clusterIPs?|(deployment\.)?kubernetes\.io\/(revision|change-cause)|kubectl\.kubernetes\.io\/restartedAt|kube-rollout\/last-release)$/;

function valuesFrom({ pick }, number: number) {
  const some = (keys: string[]) =>
    Object.fromEntries(keys.filter(() => pick([true, false])).map((key) => [key, pick(['1', 'on', AWKWARD])]));
  return {
    ...{ tag: pick(['v1', 'v2', 'v3']), replicas: pick([1, 2]), report: pick([true, false]) },
    ...{ settings: some(['A', 'B']), annotations: some(['a', 'b']), password: pick(['', 'first-word', 'second-word']) },
    // Each revision adds a variable and drops one, which is what Helm 4 gets wrong if the fields are not its own.
    env: { ...some(['ONE', 'TWO']), [`ONLY_IN_${number}`]: 'yes' },
    widget: { ...some(['size', 'colour']), parts: pick([['a'], ['a', 'b']]) },
    container: pick([
      {},
      { resources: { requests: { cpu: 0.001 } } },
      { ports: [{ containerPort: 80, name: 'http' }] },
    ]),
    worker: { enabled: pick([true, false]), tag: pick(['v1', 'v2']) },
    hooks: { note: { kind: 'ConfigMap', events: 'pre-install,post-upgrade,pre-rollback' } },
  };
}

async function objectsOf(app) {
  const kinds = 'deployments,services,configmaps,secrets,cronjobs,widgets.charts.example.com';
  const text = (await app.kubectl('get', kinds, '-o', 'json')).replaceAll(app.namespace, 'NAMESPACE');
  const { items } = JSON.parse(text, (key, value) => (NOT_COMPARED.test(key) ? undefined : value));
  return items.filter(({ metadata }) => !/^sh\.helm\.|-rollout-/.test(metadata.name));
}

async function accountOf(app, { helm }) {
  const timeless = (key, value) => (/_(deployed|at)$|^updated$|modtime$/.test(key) ? undefined : value);
  const read = async (line: string) => (await helm(line)).replaceAll(app.namespace, 'NAMESPACE');
  const json = async (line: string) => JSON.parse(await read(`${line} -o json`), timeless);
  const { info, ...release } = await json('status shop');
  return {
    all: (await read('get all shop')).replace(/^LAST DEPLOYED.*/m, ''),
    status: { ...release, info: { ...info, resources: undefined } },
    history: await json('history shop'),
    list: await json('list'),
  };
}

test.for(
  andFurther(
    [[4, 'server-side']],
    [
      [3, 'client-side'],
      [4, 'client-side'],
    ],
  ),
)(
  'under Helm %s, %s, the objects and the record are as if Helm had made each upgrade',
  { timeout: 240_000 + UPGRADES * 60_000 },
  async ([major, side], { app, expect, onTestFinished }) => {
    const twin = appIn(await createNamespace(cluster.api), expect);
    onTestFinished(() => emptyNamespace(cluster.api, twin.namespace));
    const [ours, helms] = [helmUser(app, major), helmUser(twin, major)];
    const flag = major === 4 && side === 'client-side' ? '--server-side=false' : '';
    const random = seeded(`Helm ${major} ${side}`);
    const both = (work) => Promise.all([work(ours, app), work(helms, twin)]);
    const expectAlike = async (when: string, withAccount = false) => {
      const [objects, expected] = await both((_, each) => objectsOf(each));
      expect(objects, when).toEqual(expected);
      if (!withAccount) return;
      const [account, expectedAccount] = await both((user, each) => accountOf(each, user));
      expect(account, when).toEqual(expectedAccount);
    };

    for (let number = 0; number <= UPGRADES; number++) {
      const values = valuesFrom(random, number);
      const reuse = number === 0 ? '' : random.pick(['', '', '--reuse-values', '--reset-then-reuse-values']);
      await ours.release(`${random.pick(STRATEGIES)} ${reuse} ${flag && `--helm-flag=${flag}`}`, values);
      await helms.upgrade(values, `${reuse} ${flag}`);
      await expectAlike(`after upgrade ${number}`, number === UPGRADES);
    }

    await both(({ helm }) => helm('rollback shop'));
    await expectAlike('after helm rollback');
    await app.rolledOut();
    await Promise.all([app.rollout('undo --app shop --to-revision 1 --settle 0', 0), helms.helm('rollback shop 1')]);
    await expectAlike('after undo', true);
    await both(({ upgrade }) => upgrade({ tag: 'v3', env: { LAST: 'yes' } }, flag));
    await expectAlike('after helm upgrade');
    await both(({ helm }) => helm('uninstall shop'));
    await expectAlike('after helm uninstall');
    expect((await objectsOf(app)).map(({ metadata }) => metadata.name).sort()).toEqual([
      'kept',
      'kube-root-ca.crt',
      'note',
    ]);
  },
);
