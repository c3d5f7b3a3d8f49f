import type { Operation } from 'fast-json-patch';
import type { Connection, Request } from './connection.js';
import { ignoring } from './errors.js';
import {
  type Address,
  type AnyObject,
  type Draft,
  type Kind,
  type ObjectOf,
  RESOURCES,
  type Resource,
} from './kinds.js';
import { FIELD_MANAGER } from './marks.js';

export interface Filter {
  labelSelector?: string;
  fieldSelector?: string;
  limit?: string;
}
export type CallOptions = Pick<Request, 'signal' | 'fence' | 'silenceMs'>;
export type WriteOptions = CallOptions & { dryRun?: boolean; manager?: string; ifUnchanged?: boolean };

export function apiPath(apiVersion: string): string {
  return `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
}

export function collectionPath({ apiVersion, plural, isClusterWide }: Resource, namespace: string): string {
  return `${apiPath(apiVersion)}/${isClusterWide ? '' : `namespaces/${encodeURIComponent(namespace)}/`}${plural}`;
}

/** The verbs of the API, on plain JSON objects. */
export class Client {
  constructor(
    readonly connection: Connection,
    private readonly resource?: Resource,
  ) {}

  /** The same verbs for a kind that is not one of `RESOURCES`. */
  at(resource: Resource | undefined): Client {
    return resource ? new Client(this.connection, resource) : this;
  }

  get<K extends string>(address: Address<K>, options: CallOptions = {}): Promise<ObjectOf<K> | undefined> {
    return this.call<ObjectOf<K>>({ path: this.objectPath(address), ...options }).catch(ignoring(404));
  }

  async list<K extends string>(kind: K, namespace: string, filter: Filter = {}): Promise<ObjectOf<K>[]> {
    return (await this.listWithVersion(kind, namespace, filter)).items;
  }

  async listWithVersion<K extends string>(
    kind: K,
    namespace: string,
    filter: Filter,
    options: CallOptions = {},
  ): Promise<{ items: ObjectOf<K>[]; resourceVersion: string }> {
    const resource = this.resourceOf(kind);
    const list = await this.call<{ items: ObjectOf<K>[] | null; metadata: { resourceVersion: string } }>({
      path: collectionPath(resource, namespace),
      query: { ...filter },
      ...options,
    });
    // The items of a list come without their kind.
    const items = (list.items ?? []).map((item) => Object.assign(item, { kind, apiVersion: resource.apiVersion }));
    return { items, resourceVersion: list.metadata.resourceVersion };
  }

  create<K extends string>(draft: Draft<K> & Address<K>, options: WriteOptions = {}): Promise<ObjectOf<K>> {
    const resource = this.resourceOf(draft.kind);
    const body = { ...draft, apiVersion: resource.apiVersion };
    return this.write({ method: 'POST', path: collectionPath(resource, draft.metadata.namespace), body }, options);
  }

  /** Fails with a conflict unless the stored object still has this one's `resourceVersion`. */
  update<T extends AnyObject>(object: T, options: WriteOptions = {}): Promise<T> {
    return this.write({ method: 'PUT', path: this.objectPath(object), body: object }, options);
  }

  patch<T extends AnyObject>(object: T, operations: Operation[], options: WriteOptions = {}): Promise<T> {
    const contentType = 'application/json-patch+json';
    return this.write({ method: 'PATCH', path: this.objectPath(object), body: operations, contentType }, options);
  }

  /** What a forced server-side apply would make of the object. */
  dryRunApply(draft: Draft, fieldManager: string): Promise<AnyObject> {
    const query = { fieldManager, force: 'true', dryRun: 'All' };
    const contentType = 'application/apply-patch+yaml';
    return this.call({ method: 'PATCH', path: this.objectPath(draft), body: draft, contentType, query });
  }

  /**
   * Deletes this very object, and never a later one of the same name. One that is gone counts as deleted.
   * Resolves to the object if it stays for a grace period.
   */
  async delete(object: AnyObject, options: WriteOptions = {}): Promise<AnyObject | undefined> {
    const { uid, resourceVersion } = object.metadata;
    const preconditions = options.ifUnchanged ? { uid, resourceVersion } : { uid };
    // The server reads the options from the body, and from the query only if the body has been lost.
    const dryRun = options.dryRun ? 'All' : undefined;
    const body = { preconditions, propagationPolicy: 'Background', dryRun: dryRun && [dryRun] };
    const request: Request = { method: 'DELETE', path: this.objectPath(object), body, query: { dryRun }, ...options };
    const reply = await this.call<AnyObject>(request).catch(ignoring(404));
    return reply?.metadata.deletionGracePeriodSeconds ? reply : undefined;
  }

  logs(pod: Address<'Pod'>, query: Record<string, string | undefined>, options: CallOptions): Promise<string> {
    return this.connection.send({ path: `${this.objectPath(pod)}/log`, query, ...options });
  }

  async call<T>(request: Request): Promise<T> {
    return JSON.parse(await this.connection.send(request));
  }

  private resourceOf(kind: string): Resource {
    return this.resource ?? RESOURCES[kind as Kind];
  }

  private objectPath({ kind, metadata }: Address): string {
    return `${collectionPath(this.resourceOf(kind), metadata.namespace)}/${encodeURIComponent(metadata.name)}`;
  }

  private write<T>(request: Request, { dryRun, manager = FIELD_MANAGER, ...options }: WriteOptions): Promise<T> {
    return this.call({
      ...request,
      ...options,
      query: { fieldManager: manager, fieldValidation: 'Strict', dryRun: dryRun ? 'All' : undefined },
    });
  }
}
