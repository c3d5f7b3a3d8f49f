const apiVersion = 'admissionregistration.k8s.io/v1';
const resources = ['configmaps', 'services', 'pods', 'deployments', 'replicasets', 'statefulsets', 'daemonsets'];

/**
 * Has the API server deny the writes of users, in the test's namespace, for which one of these CEL expressions is
 * true. Each key is the message of its denial. Kubernetes' own controllers are exempt. Resolves to a function that ends the policy.
 */
export async function deny(app, onTestFinished, rules: Record<string, string>) {
  const metadata = { name: app.namespace };
  const probe = "request.resource.resource == 'configmaps' && request.name == 'probe'";
  const spec = {
    // An expression that names a field which the object lacks does not apply to it.
    failurePolicy: 'Ignore',
    matchConstraints: { resourceRules: [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources }] },
    matchConditions: [{ name: 'users', expression: "!request.userInfo.username.startsWith('system:')" }],
    validations: Object.entries({ ...rules, probe }).map(([message, rule]) => ({ message, expression: `!(${rule})` })),
  };
  const matchResources = { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': app.namespace } } };
  const policy = [
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec },
    {
      ...{ apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata },
      spec: { policyName: app.namespace, validationActions: ['Deny'], matchResources },
    },
  ];
  const end = () => app.send('delete --ignore-not-found', ...policy);
  onTestFinished(end);
  await app.apply(...policy);
  const path = `/api/v1/namespaces/${app.namespace}/configmaps?dryRun=All`;
  const answer = () => app.post(path, { metadata: { name: 'probe' } }).then(() => 'allowed', String);
  await app.eventually(answer).toMatch(/denied/);
  return async () => {
    await end();
    await app.eventually(answer).toBe('allowed');
  };
}
