import type { Operation } from 'fast-json-patch';
import type { Connection, Request } from './connection.js';
import { ignoring } from './errors.js';
import { FIELD_MANAGER } from './marks.js';
import { type Address, type Draft, type Kind, type KubeObject, type Objects, RESOURCES } from './objects.js';

export interface Filter {
  labelSelector?: string;
  fieldSelector?: string;
  limit?: string;
}
export type CallOptions = Pick<Request, 'signal' | 'fence' | 'silenceMs'>;
type WriteOptions = CallOptions & { dryRun?: boolean };

export function collectionPath(kind: Kind, namespace: string): string {
  const { apiVersion, plural } = RESOURCES[kind];
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/namespaces/${encodeURIComponent(namespace)}/${plural}`;
}

function objectPath({ kind, metadata }: Address): string {
  return `${collectionPath(kind, metadata.namespace)}/${encodeURIComponent(metadata.name)}`;
}

/** The verbs of the API, on plain JSON objects. */
export class Client {
  constructor(readonly connection: Connection) {}

  get<K extends Kind>(address: Address<K>, options: CallOptions = {}): Promise<Objects[K] | undefined> {
    return this.call<Objects[K]>({ path: objectPath(address), ...options }).catch(ignoring(404));
  }

  async list<K extends Kind>(kind: K, namespace: string, filter: Filter = {}): Promise<Objects[K][]> {
    return (await this.listWithVersion(kind, namespace, filter)).items;
  }

  async listWithVersion<K extends Kind>(
    kind: K,
    namespace: string,
    filter: Filter,
    options: CallOptions = {},
  ): Promise<{ items: Objects[K][]; resourceVersion: string }> {
    const list = await this.call<{ items: Objects[K][] | null; metadata: { resourceVersion: string } }>({
      path: collectionPath(kind, namespace),
      query: { ...filter },
      ...options,
    });
    // The items of a list come without their kind.
    const items = (list.items ?? []).map((item) =>
      Object.assign(item, { kind, apiVersion: RESOURCES[kind].apiVersion }),
    );
    return { items, resourceVersion: list.metadata.resourceVersion };
  }

  create<K extends Kind>(draft: Draft<K> & Address<K>, options: WriteOptions = {}): Promise<Objects[K]> {
    const body = { ...draft, apiVersion: RESOURCES[draft.kind].apiVersion };
    return this.write({ method: 'POST', path: collectionPath(draft.kind, draft.metadata.namespace), body }, options);
  }

  /** Fails with a conflict unless the stored object still has this one's `resourceVersion`. */
  update<T extends KubeObject>(object: T, options: WriteOptions = {}): Promise<T> {
    return this.write({ method: 'PUT', path: objectPath(object), body: object }, options);
  }

  patch<T extends KubeObject>(object: T, operations: Operation[], options: WriteOptions = {}): Promise<T> {
    const contentType = 'application/json-patch+json';
    return this.write({ method: 'PATCH', path: objectPath(object), body: operations, contentType }, options);
  }

  /** Deletes this very object, and never a later one of the same name. One that is gone counts as deleted. */
  async delete(object: KubeObject, options: CallOptions & { ifUnchanged?: boolean } = {}): Promise<void> {
    const { uid, resourceVersion } = object.metadata;
    const preconditions = options.ifUnchanged ? { uid, resourceVersion } : { uid };
    const body = { preconditions, propagationPolicy: 'Background' };
    await this.call({ method: 'DELETE', path: objectPath(object), body, ...options }).catch(ignoring(404));
  }

  logs(pod: Address<'Pod'>, query: Record<string, string | undefined>, options: CallOptions): Promise<string> {
    return this.connection.send({ path: `${objectPath(pod)}/log`, query, ...options });
  }

  async call<T>(request: Request): Promise<T> {
    return JSON.parse(await this.connection.send(request));
  }

  private write<T>(request: Request, { dryRun, ...options }: WriteOptions): Promise<T> {
    return this.call({
      ...request,
      ...options,
      query: { fieldManager: FIELD_MANAGER, dryRun: dryRun ? 'All' : undefined },
    });
  }
}
