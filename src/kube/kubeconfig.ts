import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import path from 'node:path';
import { LineCounter, parseDocument } from 'yaml';
import { z } from 'zod';
import { Refusal, suggest } from '../refusal.js';
import { messageOf } from './errors.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

const text = z.string().nullish();
const cluster = z.looseObject({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
  extensions: z.array(z.object({ name: z.string(), extension: z.unknown() })).nullish(),
});
const execPlugin = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: z.boolean().nullish(),
});
const user = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  'auth-provider': z.unknown().optional(),
  exec: execPlugin.nullish(),
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
});
// kubectl reads `name: 123` as a name, and so do we.
const name = z.union([z.string(), z.number().transform(String)]);
const context = z.object({ cluster: name.nullish(), user: name.nullish(), namespace: name.nullish() });
const configFile = z.object({
  'current-context': name.nullish(),
  clusters: z.array(z.object({ name, cluster })).nullish(),
  users: z.array(z.object({ name, user: user.nullish() })).nullish(),
  contexts: z.array(z.object({ name, context })).nullish(),
});

type ConfigFile = z.infer<typeof configFile>;
export type ExecPlugin = z.infer<typeof execPlugin>;

/** Where to connect, and as whom. */
export interface Context {
  name: string;
  namespace: string;
  cluster: z.infer<typeof cluster> & { server: string };
  user: z.infer<typeof user>;
}

/**
 * Chooses a context by kubectl's rules: missing files in `KUBECONFIG` are skipped, and the first file to
 * set a value wins. client-node's own loader lets the last `current-context` win, which is another cluster.
 */
export function loadContext(options: { kubeconfig?: string; context?: string }): Context {
  const wanted = options.kubeconfig
    ? [options.kubeconfig]
    : (process.env.KUBECONFIG || path.join(homedir(), '.kube', 'config')).split(path.delimiter).filter(Boolean);
  const files = wanted.filter((file) => existsSync(file)).map(readConfigFile);
  if (files.length > 0) return chooseContext(files, options.context);
  const inCluster = options.kubeconfig || options.context ? undefined : serviceAccountContext();
  if (inCluster) return inCluster;
  throw new Refusal('NoKubeconfig', `No kubeconfig at ${wanted.join(' or ')}. Pass --kubeconfig, or set KUBECONFIG.`);
}

function chooseContext(files: ConfigFile[], asked: string | undefined): Context {
  const contexts = files.flatMap((file) => file.contexts ?? []);
  const name = asked ?? files.map((file) => file['current-context']).find(Boolean);
  const chosen = contexts.find((entry) => entry.name === name)?.context;
  if (name == null || !chosen) {
    const problem = name == null ? 'has no current context: pass --context' : `has no context "${name}"`;
    const known = [...new Set(contexts.map((entry) => entry.name))];
    throw new Refusal('ContextNotFound', `The kubeconfig ${problem}. ${suggest(name ?? '', known)}`);
  }
  const cluster = files.flatMap((file) => file.clusters ?? []).find((entry) => entry.name === chosen.cluster)?.cluster;
  const user = files.flatMap((file) => file.users ?? []).find((entry) => entry.name === chosen.user);
  const server = cluster?.server?.replace(/^(?!\w+:\/\/)/, 'https://');
  if (!server || !URL.canParse(server)) {
    throw invalid(`Context "${name}" names the cluster "${chosen.cluster ?? ''}", which has no valid server address.`);
  }
  if (chosen.user && !user) throw invalid(`Context "${name}" names the user "${chosen.user}", which is not defined.`);
  return { name, namespace: chosen.namespace || 'default', cluster: { ...cluster, server }, user: user?.user ?? {} };
}

function readConfigFile(file: string): ConfigFile {
  const lineCounter = new LineCounter();
  let content: unknown;
  try {
    const document = parseDocument(readFileSync(file, 'utf8'), { lineCounter, merge: true, uniqueKeys: false });
    const [error] = document.errors;
    // The parser's own message quotes the line, which may hold a token.
    if (error) throw new Error(`line ${lineCounter.linePos(error.pos[0]).line} is not valid YAML (${error.code})`);
    content = document.toJS() ?? {};
  } catch (error) {
    // An unquoted password that starts with * is read as an alias, which the message would name.
    const cause = error instanceof ReferenceError ? 'it has a YAML alias that cannot be resolved' : messageOf(error);
    throw invalid(`Cannot read the kubeconfig ${file}: ${cause}.`);
  }
  const parsed = configFile.safeParse(content);
  if (!parsed.success) {
    const problems = parsed.error.issues.map((issue) => `${issue.path.join('.') || 'the file'}: ${issue.message}`);
    throw invalid(`${file} is not a kubeconfig. ${problems.join('; ')}.`);
  }
  return withAbsolutePaths(parsed.data, path.dirname(file));
}

function withAbsolutePaths(config: ConfigFile, folder: string): ConfigFile {
  for (const { cluster } of config.clusters ?? []) {
    cluster['certificate-authority'] &&= path.resolve(folder, cluster['certificate-authority']);
  }
  for (const { user } of config.users ?? []) {
    if (!user) continue;
    for (const key of ['tokenFile', 'client-certificate', 'client-key'] as const) {
      user[key] &&= path.resolve(folder, user[key]);
    }
    if (user.exec?.command.includes(path.sep)) user.exec.command = path.resolve(folder, user.exec.command);
  }
  return config;
}

function serviceAccountContext(): Context | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE: namespace } = process.env;
  if (!host || !port || !existsSync(`${SERVICE_ACCOUNT}/token`)) return undefined;
  return {
    name: 'in-cluster',
    namespace: namespace || readFileSync(`${SERVICE_ACCOUNT}/namespace`, 'utf8').trim(),
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt`,
    },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
  };
}

function invalid(message: string): Refusal {
  return new Refusal('InvalidKubeconfig', message);
}
