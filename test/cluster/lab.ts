import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Provider } from './provider.js';
import { run, succeeds } from './run.js';

const LAB = fileURLToPath(new URL('lab/lab', import.meta.url));
const TRAFFIC = fileURLToPath(new URL('common/traffic.mjs', import.meta.url));

/** Kubernetes as plain processes in Linux namespaces, for a machine without Docker. */
export const lab: Provider = {
  async obstacle() {
    if (process.platform !== 'linux') return 'needs Linux';
    return run([LAB, 'check']).then(
      () => undefined,
      (error) => error.stderr?.replace(/^lab: /, '').trim() || error.message,
    );
  },

  async start() {
    const wasUp = await succeeds([LAB, 'status']);
    // A first start installs packages for a minute or so: let it say what it is doing.
    execFileSync(LAB, ['up'], { stdio: ['ignore', 'ignore', 'inherit'] });
    const [directory, tools] = (await run([LAB, 'exec', 'printenv', 'LAB_DIR', 'LAB_TOOLS'])).split('\n');
    return {
      handle: {
        provider: 'lab',
        directory,
        kubeconfig: join(directory, 'kubeconfig'),
        nodes: ['node1', 'node2'],
        auditLogFile: join(directory, 'log/audit.jsonl'),
        toolsDirectory: join(tools, 'bin'),
        gatewayAddress: '10.200.0.1',
        commands: {
          startGateway: [LAB, 'gateway'],
          publishImage: [LAB, 'image'],
          sendTraffic: [LAB, 'exec', process.execPath, TRAFFIC],
          killApiServer: [LAB, 'restart-api'],
        },
      },
      async stop() {
        if (!wasUp) await run([LAB, 'down']);
      },
    };
  },
};
