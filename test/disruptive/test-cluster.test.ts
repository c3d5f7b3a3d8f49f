import { cluster, test } from '../cluster/fixtures.js';
import { RESTART_TIMEOUT_MS } from '../cluster/restart.js';

test(
  'the API server comes back from a restart, with its objects and its audit log',
  async ({ namespace, kubectl, expect }) => {
    const startTime = async () =>
      (await kubectl('get', '--raw', '/metrics')).match(/^process_start_time_seconds (.+)$/m)?.[1];
    await kubectl('create', 'configmap', 'before');
    const firstStart = await startTime();

    await cluster.restartApiServer();

    expect(await kubectl('get', 'configmap/before', '-o', 'name')).toBe('configmap/before');
    expect(await startTime()).not.toBe(firstStart);
    const verbs = async () =>
      (await cluster.auditLog(namespace))
        .filter(({ objectRef }) => objectRef?.name === 'before')
        .map(({ verb }) => verb);
    await expect.poll(verbs).toEqual(['create', 'get']);
  },
  RESTART_TIMEOUT_MS,
);
