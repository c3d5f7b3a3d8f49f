import { cluster, modelTest, NO_WAITS, test } from '../support/app.js';
import { further } from '../support/further.js';
import { readinessProbe, webDeployment, webService } from '../support/manifests.js';

import { withRole } from '../support/roles.js';

test('the stock edit role is enough, in a namespace that enforces the restricted level', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.kubectl('label', 'namespace', app.namespace, 'pod-security.kubernetes.io/enforce=restricted');
  await app.deploy({
    replicas: 1,
    pod: { securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: 'RuntimeDefault' } } },
    container: { securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } } },
  });
  const [edit, view] = await Promise.all(['edit', 'view'].map((role) => withRole(app, role, onTestFinished)));
  const before = await app.footprint();

  const typo = await app.rollout('recreate web --image lab/web:typo', 1, edit);
  expect(typo.json.failure.pod).toContain('web-pull-');
  await app.rollout(`canary web --image lab/web:v2 --weight 50 ${NO_WAITS}`, 0, edit);
  expect((await app.rollout('status', 0, view)).json).toMatchObject({
    outcome: 'paused',
    workloads: [{ actualWeight: 50 }],
  });
  await app.rollout('promote', 0, edit);
  await app.rollout(`blue-green web --image lab/web:v3 --no-switch ${NO_WAITS}`, 0, edit);
  await app.rollout('abort', 0, edit);

  expect(await app.versions()).toEqual({ v2: 1 });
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

modelTest("a change that the cluster's admission rejects is refused in its words", async ({ app, expect }) => {
  await app.deploy({ replicas: 0 });
  await app.deny({ 'v2 is banned': "object.spec.template.spec.containers.exists(c, c.image == 'lab/web:v2')" });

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

further(test)(
  "anti-affinity with no free node is warned of, and the scheduler's reason is shown",
  async ({ app, expect }) => {
    const rule = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'web' } } };
    const pod = { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [rule] } } };
    await app.deploy({ replicas: cluster.nodes.length, pod, container: { readinessProbe, imagePullPolicy: 'Always' } });

    const { json, stderr } = await app.rollout('blue-green web --image lab/web:v2 --drain 0 --timeout 8', 1);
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
  },
);
