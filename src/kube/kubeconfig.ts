import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import path from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { stringify, visit } from 'yaml';
import { z } from 'zod';
import { Refusal, suggest } from '../refusal.js';
import { resolvePlain } from '../yaml/scalars.js';
import { parseDocument, withPlainLineEnds, YamlFault } from '../yaml/syntax.js';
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
const providerConfig = z.record(z.string(), z.coerce.string().nullish());
const user = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  'auth-provider': z.object({ name: text, config: providerConfig.nullish() }).nullish(),
  exec: execPlugin.nullish(),
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});
// kubectl reads `name: 123` as a name, and so do we.
const name = z.union([z.string(), z.number().transform(String), z.bigint().transform(String)]);
const context = z.object({ cluster: name.nullish(), user: name.nullish(), namespace: name.nullish() });
const configFile = z.object({
  'current-context': name.nullish(),
  clusters: z.array(z.object({ name, cluster })).nullish(),
  users: z.array(z.object({ name, user: user.nullish() })).nullish(),
  contexts: z.array(z.object({ name, context })).nullish(),
});

type ConfigFile = z.infer<typeof configFile> & { file: string };
export type ProviderConfig = z.infer<typeof providerConfig>;
export type ExecPlugin = z.infer<typeof execPlugin>;

/** Where to connect, and as whom. */
export interface Context {
  name: string;
  namespace: string;
  cluster: z.infer<typeof cluster> & { server: string };
  user: z.infer<typeof user> & { definedAt?: { file: string; index: number } };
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
  const name = options.context ?? files.map((file) => file['current-context']).find(Boolean) ?? undefined;
  const chosen = files.flatMap((file) => file.contexts ?? []).find((entry) => entry.name === name)?.context;
  // In a pod, `kubectl config set-context --namespace` leaves a context without a cluster.
  const namesNoCluster =
    (name === undefined || (chosen && !chosen.cluster)) && !(options.kubeconfig && files.length === 0);
  const inCluster = namesNoCluster ? serviceAccountContext(chosen?.namespace) : undefined;
  if (inCluster) return inCluster;
  if (files.length > 0) return resolveContext(files, name, chosen);
  throw new Refusal('NoKubeconfig', `No kubeconfig at ${wanted.join(' or ')}. Pass --kubeconfig, or set KUBECONFIG.`);
}

/** The auth-provider's settings as they are in the file now. */
export function readProviderConfig({ definedAt }: Context['user']): ProviderConfig {
  return (definedAt && readConfigFile(definedAt.file).users?.[definedAt.index]?.user?.['auth-provider']?.config) ?? {};
}

/** As kubectl does, this writes the whole file again, in place and without its comments. */
export function changeProviderConfig({ definedAt }: Context['user'], changes: ProviderConfig): void {
  if (!definedAt) return;
  const content = readYaml(definedAt.file) as ConfigFile;
  Object.assign(content.users?.[definedAt.index]?.user?.['auth-provider']?.config ?? {}, changes);
  writeFileSync(definedAt.file, stringify(content, { version: '1.1', lineWidth: 0, indentSeq: false }));
}

function resolveContext(files: ConfigFile[], name: string | undefined, chosen?: z.infer<typeof context>): Context {
  if (name == null || !chosen) {
    const problem = name == null ? 'has no current context: pass --context' : `has no context "${name}"`;
    const known = [...new Set(files.flatMap((file) => file.contexts ?? []).map((entry) => entry.name))];
    throw new Refusal('ContextNotFound', `The kubeconfig ${problem}. ${suggest(name ?? '', known)}`);
  }
  const cluster = files.flatMap((file) => file.clusters ?? []).find((entry) => entry.name === chosen.cluster)?.cluster;
  const user = files
    .flatMap(({ file, users }) => (users ?? []).map((entry, index) => ({ ...entry, definedAt: { file, index } })))
    .find((entry) => entry.name === chosen.user);
  const server = cluster?.server?.replace(/^(?!\w+:\/\/)/, 'https://');
  if (!server || !URL.canParse(server)) {
    throw invalid(`Context "${name}" names the cluster "${chosen.cluster ?? ''}", which has no valid server address.`);
  }
  if (chosen.user && !user) throw invalid(`Context "${name}" names the user "${chosen.user}", which is not defined.`);
  return {
    name,
    namespace: chosen.namespace || 'default',
    cluster: { ...cluster, server },
    user: { ...user?.user, definedAt: user?.definedAt },
  };
}

function readYaml(file: string): unknown {
  let source = '';
  try {
    source = withPlainLineEnds(legacyHookDecode(readFileSync(file)));
    const document = parseDocument(source, { schema: 'failsafe', merge: true });
    visit(document ?? null, {
      Scalar(place, node): void {
        if (place !== 'key' && node.type === 'PLAIN' && !node.tag) node.value = resolvePlain(node.source ?? '');
      },
    });
    return document?.toJS() ?? {};
  } catch (error) {
    const line = error instanceof YamlFault ? `line ${source.slice(0, error.offset).split('\n').length}: ` : '';
    // An unquoted password that starts with * is read as an alias, which the message would name.
    const cause = error instanceof ReferenceError ? 'it has a YAML alias that cannot be resolved' : messageOf(error);
    throw invalid(`Cannot read the kubeconfig ${file}: ${line}${cause}.`);
  }
}

function readConfigFile(file: string): ConfigFile {
  const parsed = configFile.safeParse(readYaml(file));
  if (!parsed.success) {
    const problems = parsed.error.issues.map((issue) => `${issue.path.join('.') || 'the file'}: ${issue.message}`);
    throw invalid(`${file} is not a kubeconfig. ${problems.join('; ')}.`);
  }
  return withAbsolutePaths({ ...parsed.data, file });
}

function withAbsolutePaths(config: ConfigFile): ConfigFile {
  const folder = path.dirname(config.file);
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

function serviceAccountContext(namespace?: string | null): Context | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE: ofPod } = process.env;
  if (!host || !port || !existsSync(`${SERVICE_ACCOUNT}/token`)) return undefined;
  const ofAccount = `${SERVICE_ACCOUNT}/namespace`;
  return {
    name: 'in-cluster',
    namespace: namespace || ofPod || (existsSync(ofAccount) && readFileSync(ofAccount, 'utf8').trim()) || 'default',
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
