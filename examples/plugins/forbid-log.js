import { checks, defineGate, fail, pass, z } from 'kube-rollout';

/** Fails a version that has logged a certain text. */
export default defineGate({
  name: 'forbid-log',
  options: z.object({
    forbidLog: checks({ value: 'text', help: 'fail if a new pod has logged this (repeatable)' }),
  }),
  describe: ({ forbidLog }) => forbidLog.map((text) => `no log has "${text}"`),
  needs: () => [{ resource: { apiVersion: 'v1', plural: 'pods/log' }, verbs: ['get'] }],
  async verify({ forbidLog }, { client, sides, signal }) {
    for (const pod of sides().new) {
      for (const { name: container } of pod.spec.containers) {
        const log = await client.logs(pod, { container, tailLines: '1000' }, { signal });
        const logs = log.split('\n').filter((line) => forbidLog.some((text) => line.includes(text)));
        if (logs.length === 0) continue;
        const message = `container "${container}" has logged a forbidden text`;
        return fail({ reason: 'ForbiddenLog', message, pod: pod.metadata.name, logs: logs.slice(0, 10) });
      }
    }
    return pass('the logs are clean');
  },
});
