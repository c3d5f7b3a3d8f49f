import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test as withoutNamespace } from 'vitest';
import { cluster, test } from '../support/app.js';
import { startCommand } from '../support/command.js';
import { webDeployment, webService } from '../support/manifests.js';

const V2 = '--image lab/web:v2';

test('bad input exits 2, names the cause, and writes nothing', async ({ app, expect }) => {
  const two = [
    { name: 'app', image: 'lab/web:v1' },
    { name: 'proxy', image: 'lab/proxy:v1' },
  ];
  const idle = (name, options = {}) => webDeployment({ name, replicas: 0, ...options });
  await app.apply(
    idle('web'),
    webService(),
    webService('unrelated'),
    idle('pair', { pod: { containers: two } }),
    idle('frozen', { spec: { paused: true } }),
    idle('synced', {
      metadata: { annotations: { 'argocd.argoproj.io/tracking-id': 'shop:apps/Deployment:shop/synced' } },
    }),
    idle('tied', { labels: { app: 'tied' } }),
    webService('tied', { app: 'tied', 'pod-template-hash': 'abc' }),
    // It never starts, so it costs nothing.
    webDeployment({ name: 'worker', replicas: 1, pod: { nodeSelector: { nowhere: 'true' } } }),
  );
  await app.eventually(() => app.pods('app=worker')).toHaveLength(1);
  const before = await app.footprint();

  for (const [line, reason, message] of [
    [`rolling wbe ${V2}`, 'WorkloadNotFound', /no workload "wbe" .* Did you mean "web"\?/],
    [`rolling -l app=none ${V2}`, 'WorkloadNotFound', /No workload matches "app=none"/],
    [`rolling -l a=(b ${V2}`, 'InvalidTarget', /--selector is not valid/],
    [`rolling sts/db ${V2}`, 'WorkloadNotFound', /no StatefulSet "db"/],
    [`rolling ${V2}`, 'TargetRequired', /choices are: frozen, pair, synced, tied, web, worker/],
    ['rolling web', 'NoChange', /--image/],
    ['canary web --weight 50', 'NoChange', /No release is under way/],
    ['rolling web --image ap=lab/web:v2', 'ContainerNotFound', /no container "ap". Did you mean "app"\?/],
    ['rolling pair --image other/image:2', 'AmbiguousContainer', /one of: app, proxy/],
    ['rolling web --image lab/Web:v2', 'InvalidImage', /lower case/],
    ['rolling web --image lab/web:', 'InvalidImage', /the tag is empty/],
    [`canary web ${V2} --weight 120`, 'InvalidOption', /--weight "120" is not a whole percentage/],
    [`canary web ${V2}`, 'InvalidOption', /either --weight or --steps/],
    [`blue-green web ${V2} --hold soon`, 'InvalidOption', /--hold "soon" is not a duration/],
    [`rolling web ${V2} --max-surge 0 --max-unavailable 0%`, 'InvalidOption', /both be 0/],
    [`rolling web ${V2} --context nowhere`, 'ContextNotFound', /no context "nowhere"/],
    [`rolling web ${V2} --kubeconfig /no/such/file`, 'NoKubeconfig', /\/no\/such\/file/],
    [`rolling web ${V2} --wieght 5`, 'Usage', /unknown option '--wieght'/],
    [`blue-green worker ${V2}`, 'NoService', /No Service selects the pods of deployment\/worker/],
    [`blue-green web ${V2} --service unrelated`, 'ServiceNotFound', /does not select the pods/],
    [`rolling tied ${V2}`, 'ServicePinned', /never select the new pods/],
    [`rolling frozen ${V2}`, 'Paused', /kubectl rollout resume deployment\/frozen/],
    [`rolling synced ${V2}`, 'ManagedByGitOps', /Argo CD .* --allow-gitops/],
  ]) {
    const { json, stderr } = await app.rollout(line, 2);
    expect(json, line).toEqual({
      outcome: 'refused',
      reason,
      message: expect.stringMatching(message),
      restored: false,
      id: null,
      next: expect.any(Array),
      workloads: [],
      objects: [],
      left: [],
    });
    expect(stderr, line).toMatch(message);
  }

  expect(await app.writes()).toEqual([]);
  expect(await app.footprint()).toEqual(before);
  await app.rollout(`rolling synced ${V2} --allow-gitops`);
});

withoutNamespace.for([
  ['refuses connections', false, /ECONNREFUSED/],
  ['accepts them and never answers', true, /no answer/],
])('a cluster that %s is refused as unreachable', async ([, isListening, cause], { expect, onTestFinished }) => {
  const server = createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `https://127.0.0.1:${server.address().port}`;
  if (!isListening) server.close();
  const folder = await mkdtemp(join(tmpdir(), 'rollout-unreachable-'));
  onTestFinished(async () => {
    server.close();
    await rm(folder, { recursive: true });
  });
  const config = {
    'current-context': 'away',
    clusters: [{ name: 'away', cluster: { server: url } }],
    contexts: [{ name: 'away', context: { cluster: 'away' } }],
  };
  await writeFile(join(folder, 'config'), JSON.stringify(config));

  const { code, json } = await startCommand(['rolling', 'web', '--image=lab/web:v2', '-ojson'], {
    KUBECONFIG: join(folder, 'config'),
  }).ended;

  expect({ code, ...json }).toMatchObject({
    code: 2,
    reason: 'ClusterUnreachable',
    message: expect.stringContaining(url),
  });
  expect(json.message).toMatch(cause);
});

withoutNamespace('with no kubeconfig at all, no default address is tried', async ({ expect }) => {
  const { code, stderr } = await startCommand(['status', 'web'], { HOME: join(tmpdir(), 'rollout-no-home') }).ended;

  expect(code).toBe(2);
  expect(stderr).toMatch(/No kubeconfig at .*\.kube.config/);
});

withoutNamespace('a namespace that is unknown or empty is named as the cause', async ({ expect }) => {
  const inNamespace = (name) => startCommand(['status', 'web', '-n', name], cluster.env).ended;

  expect(await inNamespace('nowhere')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no namespace "nowhere"'),
  });
  expect(await inNamespace('')).toMatchObject({ code: 2, stderr: expect.stringContaining('--namespace is empty') });
});

withoutNamespace.for(['', 'rolling', 'recreate', 'canary', 'blue-green', 'promote', 'abort', 'resume', 'status'])(
  '`rollout %s --help` gives examples',
  async (name, { expect }) => {
    const { code, stdout } = await startCommand([name, '--help'].filter(Boolean), {}).ended;

    expect(code).toBe(0);
    expect(stdout).toContain(`Examples:\n  rollout ${name}`);
  },
);
