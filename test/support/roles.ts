import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** A folder that is deleted after the test. A process that has just been told to stop may still write to it. */
export async function temporaryFolder(onTestFinished) {
  const folder = await mkdtemp(join(tmpdir(), 'rollout-test-'));
  onTestFinished(() => rm(folder, { recursive: true, maxRetries: 5 }));
  return folder;
}

/** An environment whose kubeconfig is that of a service account with one of the stock roles. */
export async function withRole(app, role, onTestFinished, kind = 'ClusterRole') {
  const { namespace } = app;
  const metadata = { name: role };
  await app.post(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata });
  await app.post(`/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`, {
    metadata,
    roleRef: { kind, name: role },
    subjects: [{ kind: 'ServiceAccount', name: role, namespace }],
  });
  return asAccount(app, role, onTestFinished);
}

/** An environment whose kubeconfig is that of this service account. */
export async function asAccount(app, name, onTestFinished) {
  const { status } = await app.post(`/api/v1/namespaces/${app.namespace}/serviceaccounts/${name}/token`, { spec: {} });
  const config = JSON.parse(await app.kubectl('config', 'view', '--minify', '--flatten', '-o', 'json'));
  config.users[0].user = { token: status.token };
  const file = join(await temporaryFolder(onTestFinished), 'config');
  await writeFile(file, JSON.stringify(config));
  return { KUBECONFIG: file };
}

/** The same for a role with the rules of `edit` less Leases, as EKS's access policies have. */
export async function withoutLeases(app, onTestFinished) {
  const { rules } = JSON.parse(await app.kubectl('get', 'clusterrole', 'edit', '-o', 'json'));
  await app.post(`/apis/rbac.authorization.k8s.io/v1/namespaces/${app.namespace}/roles`, {
    metadata: { name: 'no-leases' },
    rules: rules.filter(({ apiGroups }) => !apiGroups.includes('coordination.k8s.io')),
  });
  return withRole(app, 'no-leases', onTestFinished, 'Role');
}
