import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withConfigAdvice } from '../../../../src/cli/configure.js';
import { configured, configuredBy } from './configuring.js';

const APP = 'target: web\nfilename: k8s\nrecursive: true\nimage: web:1';
const FROM_APP = { target: 'web', filename: ['DIR/k8s'], recursive: true, image: ['web:1'] };

test.each([
  ['', 'rolling', {}],
  ['# nothing yet\ncanary:\n', 'canary', {}],
  ['timeout: 90\nhold: 1m', 'rolling', { timeout: '90' }],
  ['settle: 1\nrolling: {settle: 2}\ncanary: {settle: 3}', 'rolling', { settle: '2' }],
  ['settle: 1\nrolling: {settle: 2}', 'rolling --settle 4', { settle: '4' }],
  ['service: [a, b]', 'rolling --service c', { service: ['c'] }],
  ['service: a\nrolling: {service: []}', 'rolling', {}],
  ['steps: [10, 50%]', 'canary', { steps: '10,50%' }],
  ['steps: 10,50\ninterval: 1m', 'canary --weight 20', { weight: '20' }],
  ['steps:\n- 5:10m\n- pause\n- 50', 'canary', { steps: '5:10m,pause,50' }],
  ['watch: true', 'status', { watch: true }],
  ['watch: true', 'watch', {}],
  ['watch: {every: 5m}', 'status', {}],
  ['watch: {every: 5m}\nexpire: 1h', 'watch', { every: '5m' }],
  ['weight: 20', 'canary --steps 10,50', { steps: '10,50' }],
  ['steps: 10,50\ninterval: 1m', 'canary --steps 5', { steps: '5', interval: '1m' }],
  ['steps: 10,50\ninterval: 1m\ncanary: {weight: 5}', 'canary', { weight: '5' }],
  ['target: deployment web', 'status', { target: 'deployment web' }],
  ['target: web', 'status -l a=b', { selector: 'a=b' }],
  ['selector: a=b', 'status api', { target: 'api' }],
  ['selector: a=b\nstatus: {target: api}', 'status', { target: 'api' }],
  ['selector: a=b\nfilename: k8s', 'rolling', { filename: ['DIR/k8s'] }],
  ['selector: a=b\nfilename: k8s', 'promote', { selector: 'a=b' }],
  ['filename: k8s\nrolling: {selector: a=b}', 'rolling', { selector: 'a=b' }],
  [APP, 'rolling', FROM_APP],
  [APP, 'rolling --image web:2', { ...FROM_APP, image: ['web:2'] }],
  [APP, 'rolling api --image api:2', { target: 'api', image: ['api:2'] }],
  [APP, 'rolling -l a=b --image api:2', { selector: 'a=b', image: ['api:2'] }],
  [APP, 'rolling -f other', { filename: ['other'] }],
  [APP, 'canary web --weight 50', { target: 'web', weight: '50' }],
  [APP, 'canary --with next', { target: 'web', with: 'next' }],
  [APP, 'undo', { target: 'web' }],
  ['app: shop', 'rolling -f k8s', { app: 'shop', filename: ['k8s'] }],
  ['app: shop\nkustomize: prod', 'rolling', { app: 'shop', kustomize: ['DIR/prod'] }],
  ['app: shop\nkustomize: prod', 'rolling -f one.yaml', { filename: ['one.yaml'] }],
  ['app: shop\nfilename: k8s', 'rolling -k staging --app stage', { app: 'stage', kustomize: ['staging'] }],
  ['app: shop', 'undo web', { target: 'web' }],
  ['app: shop', 'rolling web --image web:2', { app: 'shop', target: 'web', image: ['web:2'] }],
  ['app: shop\ntarget: web', 'undo', { app: 'shop' }],
  ['app: shop\ntarget: web', 'rolling --image web:2', { app: 'shop', target: 'web', image: ['web:2'] }],
  ['target: web', 'status --app shop', { app: 'shop' }],
  ['app: shop', 'status -A', { allNamespaces: true }],
  ['no-rollback: true\ndry-run: true', 'rolling', { rollback: false, dryRun: true }],
  ['no-rollback: true\ndry-run: true', 'rolling --rollback --no-dry-run', { rollback: true, dryRun: false }],
  ['no-switch: true\nblue-green: {no-switch: false}', 'blue-green', { switch: true }],
  ['timeout: 1m\nwait-for-lock: 2m\npromote: {settle: 3}', 'promote', { waitForLock: '2m', settle: '3' }],
  ['weight: 20\nhold: 1m\nmax-surge: 2', 'undo', { maxSurge: '2' }],
  ['weight: 20\nhold: 1m\ndrain: 2', 'restart --strategy recreate', { strategy: 'recreate' }],
  ['weight: 20\nhold: 1m\nstrategy: blue-green', 'undo', { strategy: 'blue-green', hold: '1m' }],
  ['filename: [., "-", /a, "https://b/c"]', 'rolling', { filename: ['DIR', '-', '/a', 'https://b/c'] }],
  ['kubeconfig: ~/kube\nlog-file: log', 'status', { kubeconfig: join(homedir(), 'kube'), logFile: 'DIR/log' }],
])('%j under `%s`', async (text, line, values) => {
  expect((await configured(text, line)).values).toEqual(values);
});

test('the output names the file and its keys, and no value', async () => {
  const { notes } = await configured('filename: https://me:hunter2@host/a\nsettle: 1\nhold: 1', 'rolling web');
  expect(notes).toEqual(['using FILE: settle (not used: filename)']);
});

test('a file of the first version means what it meant', async () => {
  const folder = join(import.meta.dirname, '../../../fixtures/config-1');
  const valuesFor = async (line) => (await configuredBy(join(folder, 'rollout.yaml'), line)).values;
  expect(await valuesFor('rolling')).toEqual({
    target: 'deploy/web',
    namespace: 'shop',
    context: ['production'],
    kubeconfig: join(folder, '../kube/config'),
    filename: [join(folder, 'k8s'), 'https://example.com/app.yaml'],
    recursive: true,
    image: ['app=shop/web:2'],
    service: ['web', 'web-headless'],
    message: 'Spring sale',
    output: 'json',
    logLevel: 'debug',
    logFile: '/var/log/rollout.log',
    timeout: '5m',
    settle: '10',
    drain: '7.5s',
    rollback: false,
    allowGitops: true,
    replace: false,
    crashLimit: '4',
    readyCrashLimit: '2',
    pullLimit: '5',
    pullDeniedLimit: '3',
    blockedTimeout: '1m30s',
    waitForLock: '2m',
    lockDuration: '30s',
    maxSurge: '50%',
    maxUnavailable: '0',
  });
  expect(await valuesFor('recreate')).toMatchObject({ dryRun: true, id: 'sale-1' });
  expect(await valuesFor('canary')).toMatchObject({ steps: '10,30,60', interval: '2m' });
  expect(await valuesFor('blue-green')).toMatchObject({ hold: '1m', switch: false, with: 'deploy/web-green' });
  expect(await valuesFor('status')).toMatchObject({ selector: 'tier in (front)' });
  expect(await valuesFor('history')).toMatchObject({ revision: '3' });
  expect(await valuesFor('undo')).toMatchObject({ toRevision: '2', strategy: 'canary', weight: '20' });
});

test("only rollout's own suggested commands get --config", () => {
  const next = ['kubectl delete configmap/a', 'rollout abort web'];
  expect(withConfigAdvice({ message: '', next }, { scope: ' --config a.yaml' }).next).toEqual([
    'kubectl delete configmap/a',
    'rollout abort web --config a.yaml',
  ]);
});
