import type { GateCatalog } from '../gates/catalog.js';
import { Client } from '../kube/client.js';
import { Connection, type Transport } from '../kube/connection.js';
import { loadContext } from '../kube/kubeconfig.js';
import type { Log } from '../kube/log.js';
import { checkNamespace } from '../manifests/target.js';
import type { Emit } from '../model/events.js';
import { Redactor } from '../model/redactor.js';
import { type Result, refused } from '../model/result.js';
import type { RouterPlugin } from '../model/router-plugin.js';
import type { LiveStatus } from './live-status.js';
import { withScope } from './suggestions.js';

/** Where a command works, and how it is heard and stopped. */
export interface Environment {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  transport?: Transport;
  log: Log;
  emit: Emit;
  /** Rolls a release back. */
  signal: AbortSignal;
  gates: GateCatalog;
  routers: RouterPlugin[];
  /** Gets a way to see the release at any later moment. */
  show?(liveStatus: () => LiveStatus, context?: string): void;
  /** For a new release that is given none, where several clusters should have the same. */
  newId?: string;
  /** Called when a release is done or paused. It is rolled back if this resolves to false. */
  awaitOthers?(): Promise<boolean>;
}

export interface Session extends Omit<Environment, 'transport' | 'log'> {
  client: Client;
  /** All that the session emits or returns passes through it. */
  redactor: Redactor;
  namespace: string;
  /** It was asked for by name, and is not just the context's. */
  isNamespaceGiven: boolean;
}

/** Connects for one command. An error that reaches here came before any change: the runner keeps its own. */
export async function inSession<R extends Result>(
  environment: Environment,
  work: (session: Session) => Promise<R>,
): Promise<R | Result> {
  const { signal, log, transport } = environment;
  const redactor = new Redactor();
  const emit: Emit = (event) => environment.emit(redactor.redact(event));
  let connection: Connection | undefined;
  let ended: R | Result;
  try {
    const context = loadContext(environment);
    const namespace = checkNamespace(environment.namespace ?? context.namespace);
    connection = new Connection(context, log, (text) => emit({ type: 'notice', level: 'warning', text }), transport);
    emit({ type: 'connected', context: context.name, namespace });
    const isNamespaceGiven = environment.namespace !== undefined;
    ended = await work({ ...environment, emit, redactor, client: new Client(connection), namespace, isNamespaceGiven });
  } catch (error) {
    ended = refused(error, signal);
    log.error({ err: redactor.describe(error) }, 'refused');
  }
  await connection?.close();
  return withScope(redactor.redact(ended), environment);
}
