const apiVersion = 'admissionregistration.k8s.io/v1';
const resources = ['configmaps', 'services', 'pods', 'deployments', 'statefulsets', 'daemonsets'];

/**
 * Has the API server deny the writes of users, in the test's namespace, for which one of these CEL expressions is
 * true. Each key is the message of its denial. Kubernetes' own controllers are exempt.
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
  onTestFinished(() => app.send('delete', ...policy));
  await app.apply(...policy);
  const path = `/api/v1/namespaces/${app.namespace}/configmaps?dryRun=All`;
  await app.eventually(() => app.post(path, { metadata: { name: 'probe' } }).catch(String)).toMatch(/denied/);
}
