import { Client } from '../kube/client.js';
import { Connection, type Log } from '../kube/connection.js';
import { loadContext } from '../kube/kubeconfig.js';
import { checkNamespace } from '../manifests/target.js';
import type { Emit } from './events.js';
import { type Result, refused } from './result.js';

/** Where a command works, and how it is heard and stopped. */
export interface Environment {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  log: Log;
  emit: Emit;
  /** Rolls a release back. */
  signal: AbortSignal;
}

export interface Session extends Pick<Environment, 'emit' | 'signal'> {
  client: Client;
  namespace: string;
  /** It was asked for by name, and is not just the context's. */
  isNamespaceGiven: boolean;
}

/** Connects for one command. An error that reaches here came before any change: the runner keeps its own. */
export async function inSession<R extends Result>(
  environment: Environment,
  work: (session: Session) => Promise<R>,
): Promise<R | Result> {
  const { emit, signal, log } = environment;
  let connection: Connection | undefined;
  let ended: R | Result;
  try {
    const context = loadContext(environment);
    const namespace = checkNamespace(environment.namespace ?? context.namespace);
    connection = new Connection(context, log);
    emit({ type: 'connected', context: context.name, namespace });
    const isNamespaceGiven = environment.namespace !== undefined;
    ended = await work({ client: new Client(connection), namespace, isNamespaceGiven, emit, signal });
  } catch (error) {
    log.error({ err: error }, 'refused');
    ended = refused(error, signal);
  }
  await connection?.close();
  return withScope(ended, environment);
}

/** A suggested command must reach the same cluster when it is pasted. */
export function withScope<R extends Result>(
  ended: R,
  { namespace, context, kubeconfig }: Pick<Environment, 'namespace' | 'context' | 'kubeconfig'>,
): R {
  const flags = Object.entries({ '-n': namespace, '--context': context, '--kubeconfig': kubeconfig });
  const scoped = (command: string): string => {
    const missing = flags.filter(([flag]) => !command.includes(` ${flag} `));
    return (
      command + missing.map(([flag, value]) => (value === undefined ? '' : ` ${flag} ${shellWord(value)}`)).join('')
    );
  };
  const message = ended.next.reduce(
    (text, command) => text.replaceAll(`\`${command}\``, () => `\`${scoped(command)}\``),
    ended.message,
  );
  return { ...ended, message, next: ended.next.map(scoped) };
}

export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
