import pRetry from 'p-retry';

const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const resources = [
  'configmaps',
  'services',
  'pods',
  'deployments',
  'replicasets',
  'statefulsets',
  'daemonsets',
  'cronjobs',
];
const PROBE = "request.resource.resource == 'configmaps' && request.name == 'probe'";

/** `app.deny` on a real cluster. It and the function that it resolves to wait until the API server acts on the change. */
export async function deny({ api }, namespace: string, rules: Record<string, string>) {
  const matchResources = { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } } };
  const validations = Object.entries({ ...rules, probe: PROBE }).map(([message, rule]) => ({
    message,
    expression: `!(${rule})`,
  }));
  const specs = {
    validatingadmissionpolicies: {
      // An expression that names a field which the object lacks does not apply to it.
      failurePolicy: 'Ignore',
      matchConstraints: { resourceRules: [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources }] },
      matchConditions: [{ name: 'users', expression: "!request.userInfo.username.startsWith('system:')" }],
      validations,
    },
    validatingadmissionpolicybindings: { policyName: namespace, validationActions: ['Deny'], matchResources },
  };

  async function untilProbeIs(wanted: RegExp) {
    const probe = () =>
      api('POST', `/api/v1/namespaces/${namespace}/configmaps?dryRun=All`, { metadata: { name: 'probe' } });
    const check = async () => {
      const answer = await probe().then(() => 'allowed', String);
      if (!wanted.test(answer)) throw new Error(`The policy's probe got: ${answer}`);
    };
    await pRetry(check, { minTimeout: 200, factor: 1, retries: 500 });
  }

  for (const [plural, spec] of Object.entries(specs))
    await api('POST', `${ADMISSION}/${plural}`, { metadata: { name: namespace }, spec });
  await untilProbeIs(/denied/);
  return async () => {
    for (const plural of Object.keys(specs)) await api('DELETE', `${ADMISSION}/${plural}/${namespace}`);
    await untilProbeIs(/^allowed$/);
  };
}
