import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { CommandLine, Provider } from './provider.js';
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

  async start({ isSecond }) {
    const { LAB_DIR = '/var/tmp/rollout-lab', LAB_PORT = '16443' } = process.env;
    const own = isSecond ? [`LAB_DIR=${LAB_DIR}-second`, `LAB_PORT=${Number(LAB_PORT) + 1}`, 'LAB_NODES=1'] : [];
    const lab = (...args: string[]): CommandLine => ['env', ...own, LAB, ...args];
    const wasUp = await succeeds(lab('status'));
    // A first start installs packages for a minute or so: let it say what it is doing.
    execFileSync('env', lab('up').slice(1), { stdio: ['ignore', 'ignore', 'inherit'] });
    const [directory, tools] = (await run(lab('exec', 'printenv', 'LAB_DIR', 'LAB_TOOLS'))).split('\n');
    return {
      handle: {
        provider: 'lab',
        directory,
        kubeconfig: join(directory, 'kubeconfig'),
        nodes: ['node1', 'node2'],
        auditLogFile: join(directory, 'log/audit.jsonl'),
        toolsDirectory: join(tools, 'bin'),
        helm3Directory: `${tools}-helm3/bin`,
        gatewayAddress: '10.200.0.1',
        commands: {
          startGateway: lab('gateway'),
          publishImage: lab('image'),
          sendTraffic: lab('exec', process.execPath, TRAFFIC),
          killApiServer: lab('restart-api'),
        },
      },
      wasUp,
      async stop() {
        if (!wasUp) await run(lab('down'));
      },
    };
  },
};
