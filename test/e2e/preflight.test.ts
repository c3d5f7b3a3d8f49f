import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cluster, QUICK, test } from '../support/app.js';
import { readinessProbe, webDeployment, webService } from '../support/manifests.js';

/** An environment whose kubeconfig is that of a service account with one of the stock roles. */
async function withRole(app, role, onTestFinished) {
  await app.kubectl('create', 'serviceaccount', role);
  await app.kubectl(
    'create',
    'rolebinding',
    role,
    `--clusterrole=${role}`,
    `--serviceaccount=${app.namespace}:${role}`,
  );
  const config = JSON.parse(await app.kubectl('config', 'view', '--minify', '--flatten', '-o', 'json'));
  config.users[0].user = { token: await app.kubectl('create', 'token', role) };
  const folder = await mkdtemp(join(tmpdir(), 'rollout-role-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'config'), JSON.stringify(config));
  return { KUBECONFIG: join(folder, 'config') };
}

test('the stock edit role is enough, in a namespace that enforces the restricted level', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.kubectl('label', 'namespace', app.namespace, 'pod-security.kubernetes.io/enforce=restricted');
  await app.deploy({
    pod: { securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: 'RuntimeDefault' } } },
    container: { securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } } },
  });
  const [edit, view] = await Promise.all(['edit', 'view'].map((role) => withRole(app, role, onTestFinished)));
  const before = await app.footprint();

  const typo = await app.rollout('recreate web --image lab/web:typo', 1, edit);
  expect(typo.json.failure.pod).toContain('web-pull-');
  await app.rollout(`canary web --image lab/web:v2 --weight 50 ${QUICK}`, 0, edit);
  expect((await app.rollout('status', 0, view)).json).toMatchObject({
    outcome: 'paused',
    workloads: [{ actualWeight: 50 }],
  });
  await app.rollout('promote', 0, edit);
  await app.rollout(`blue-green web --image lab/web:v3 --no-switch ${QUICK}`, 0, edit);
  await app.rollout('abort', 0, edit);

  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});

test('missing rights are all named at once, before any write', async ({ app, expect, onTestFinished }) => {
  await app.deploy({ replicas: 0 });

  const { json } = await app.rollout(
    'blue-green web --image lab/web:v2',
    2,
    await withRole(app, 'view', onTestFinished),
  );

  expect(json.reason).toBe('Forbidden');
  for (const right of [
    'patch deployments.apps',
    'create replicasets.apps',
    'patch services',
    'create secrets',
    'update configmaps',
  ]) {
    expect(json.message).toContain(right);
  }
  expect(json.message).not.toContain('list pods');
  expect(await app.writes()).toEqual([]);
});

test("a change that the cluster's admission rejects is refused in its words", async ({
  app,
  expect,
  onTestFinished,
}) => {
  const metadata = { name: app.namespace };
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const resourceRules = [
    { apiGroups: ['apps'], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['deployments'] },
  ];
  const validations = [
    { expression: "object.spec.template.spec.containers.all(c, c.image != 'lab/web:v2')", message: 'v2 is banned' },
  ];
  const matchResources = { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': app.namespace } } };
  const policy = [
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicy',
      metadata,
      spec: { matchConstraints: { resourceRules }, validations },
    },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: app.namespace, validationActions: ['Deny'], matchResources },
    },
  ];
  onTestFinished(() => app.send('delete', ...policy));
  await app.deploy({ replicas: 0 }, ...policy);
  const trial = () =>
    app.kubectl('set', 'image', 'deployment/web', 'app=lab/web:v2', '--dry-run=server').catch(() => 'in force');
  await app.eventually(trial).toBe('in force');

  const { json } = await app.rollout('rolling web --image lab/web:v2', 2);

  expect(json).toMatchObject({ reason: 'Rejected', message: expect.stringContaining('v2 is banned') });
  expect(await app.writes()).toEqual([]);
});

test('--dry-run prints the plan with pod counts, the change and the warnings, and changes nothing', async ({
  app,
  expect,
}) => {
  const claim = {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'data' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } },
  };
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'tight' },
    spec: { hard: { 'requests.memory': '1100Mi', pods: '50' } },
  };
  const policy = {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: 'in' },
    spec: { podSelector: {}, ingress: [{ from: [{ podSelector: { matchLabels: { app: 'web' } } }] }] },
  };
  // The claim is never bound, so these pods cost nothing.
  const pod = { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] };
  const container = {
    readinessProbe: undefined,
    env: [{ name: 'PASSWORD', value: 'hunter2' }],
    resources: { requests: { memory: '100Mi' } },
  };
  await app.apply(claim, quota, policy, webService(), webDeployment({ replicas: 10, pod, container }));
  await app.eventually(async () => (await app.get('resourcequota/tight')).status.used?.pods).toBe('10');

  const { json, stdout, stderr } = await app.rollout('canary web --image lab/web:v2 --weight 20 --dry-run');

  expect(json).toMatchObject({ outcome: 'unchanged', reason: 'DryRun' });
  expect(stderr).toMatch(/-"lab\/web:v1"\n\+"lab\/web:v2"/);
  expect(stderr).toMatch(
    /1\. send 20% to the new version +8 old \+ 2 new[\s\S]*6\. make the new version permanent +0 old \+ 10 new/,
  );
  expect(json.warnings).toEqual([
    expect.stringContaining('no readiness probe'),
    expect.stringContaining('a NetworkPolicy selects on the label "app"'),
    expect.stringContaining('no room for 3 more pods (requests.memory: 1000Mi of 1100Mi used)'),
    expect.stringMatching(/data is ReadWriteOnce.*rollout recreate/),
  ]);
  expect((await app.rollout('recreate web --image lab/web:v2 --dry-run')).json.warnings).toHaveLength(1);
  expect(stdout + stderr).not.toContain('hunter2');
  expect(await app.writes()).toEqual([]);
});

test("anti-affinity with no free node is warned of, and the scheduler's reason is shown", async ({ app, expect }) => {
  const rule = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'web' } } };
  const pod = { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [rule] } } };
  await app.deploy({ replicas: cluster.nodes.length, pod, container: { readinessProbe } });

  const { json, stderr } = await app.rollout('blue-green web --image lab/web:v2 --timeout 8', 1);
  expect(stderr).toMatch(
    /required anti-affinity allows one pod for each .*; there are 2, and this release runs up to 4 pods[\s\S]*\[1\/5\]/,
  );
  expect(json).toMatchObject({
    reason: 'Unschedulable',
    failure: { detail: expect.stringContaining('anti-affinity') },
  });

  // The surge pod finds no node, so the pull check stands in for it.
  const rolled = await app.rollout('rolling web --image lab/web:v2 --max-unavailable 1 --settle 0');
  expect(rolled.stderr).toContain('checking that the images can be pulled');
  expect(await app.versions()).toEqual({ v2: 2 });
});
