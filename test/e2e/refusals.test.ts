import { cluster, modelTest, test } from '../support/app.js';
import { startCommand } from '../support/command.js';
import { webDeployment, webService } from '../support/manifests.js';

const V2 = '--image lab/web:v2';

async function expectRefusals(app, expect, cases) {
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

  for (const [line, reason, message] of cases) {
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
}

test('bad input exits 2, names the cause, and writes nothing', ({ app, expect }) =>
  expectRefusals(app, expect, [
    [`rolling wbe ${V2}`, 'WorkloadNotFound', /no workload "wbe" .* Did you mean "web"\?/],
    [`rolling -l a=(b ${V2}`, 'InvalidTarget', /--selector is not valid/],
    [`rolling web ${V2} --context nowhere`, 'ContextNotFound', /no context "nowhere"/],
    [`rolling web ${V2} --kubeconfig /no/such/file`, 'NoKubeconfig', /\/no\/such\/file/],
    [`rolling web ${V2} --wieght 5`, 'Usage', /unknown option '--wieght'/],
    [`rolling synced ${V2}`, 'ManagedByGitOps', /Argo CD .* --allow-gitops/],
  ]));

modelTest('so does a wrong target, image or option, and a workload that cannot be released', ({ app, expect }) =>
  expectRefusals(app, expect, [
    [`rolling -l app=none ${V2}`, 'WorkloadNotFound', /No workload matches "app=none"/],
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
    [`blue-green worker ${V2}`, 'NoService', /No Service selects the pods of deployment\/worker/],
    [`blue-green web ${V2} --service unrelated`, 'ServiceNotFound', /does not select the pods/],
    [`rolling tied ${V2}`, 'ServicePinned', /never select the new pods/],
    [`rolling frozen ${V2}`, 'Paused', /kubectl rollout resume deployment\/frozen/],
  ]),
);

test('a namespace that is unknown or empty is named as the cause', async ({ expect }) => {
  const inNamespace = (name) => startCommand(['status', 'web', '-n', name], cluster.env).ended;

  expect(await inNamespace('nowhere')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no namespace "nowhere"'),
  });
  expect(await inNamespace('')).toMatchObject({ code: 2, stderr: expect.stringContaining('--namespace is empty') });
});
