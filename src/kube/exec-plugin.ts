import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { messageOf } from './errors.js';
import type { Context, ExecPlugin } from './kubeconfig.js';

/** Long enough for a person to sign in through a browser. */
const PLUGIN_DEADLINE_MS = 5 * 60_000;

const execCredential = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

export type Issued = Omit<z.infer<typeof execCredential>['status'], 'expirationTimestamp'> & { expiresAt?: number };

/** client-node's own runner sets no `KUBERNETES_EXEC_INFO`, and hides the prompts of plugins that sign in. */
export async function runPlugin(plugin: ExecPlugin, cluster: Context['cluster']): Promise<Issued> {
  const interactive = Boolean(process.stdin.isTTY) && plugin.interactiveMode !== 'Never';
  const spec = { interactive, ...(plugin.provideClusterInfo && { cluster: await clusterInfo(cluster) }) };
  const child = spawn(plugin.command, plugin.args ?? [], {
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    signal: AbortSignal.timeout(PLUGIN_DEADLINE_MS),
    env: {
      ...process.env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec }),
    },
  });
  // A parser's message would quote the output, which is a secret.
  const output = json(child.stdout).catch(() => undefined);
  const [code] = await once(child, 'close').catch((error: unknown) => {
    throw new Error(`${messageOf(error)}. ${plugin.installHint ?? ''}`.trim());
  });
  if (code !== 0) throw new Error(`${plugin.command} exited with code ${code}`);
  const credential = execCredential.safeParse(await output);
  if (!credential.success) throw new Error(`${plugin.command} did not print an ExecCredential`);
  const { expirationTimestamp, ...issued } = credential.data.status;
  return { ...issued, expiresAt: Date.parse(expirationTimestamp ?? '') || undefined };
}

/** The protocol has a field for the CA itself, and none for its path. */
async function clusterInfo(cluster: Context['cluster']): Promise<object> {
  const { extensions, 'certificate-authority': caFile, ...info } = cluster;
  return {
    ...info,
    'certificate-authority-data': caFile ? await readFile(caFile, 'base64') : info['certificate-authority-data'],
    config: extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
}
