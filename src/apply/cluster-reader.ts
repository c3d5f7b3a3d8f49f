import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import {
  type Address,
  type Autoscaler,
  type ClusterNode,
  type Kind,
  type ObjectOf,
  type Objects,
  type Resource,
  type Service,
  WORKLOAD_KINDS,
  type Workload,
} from '../kube/kinds.js';
import { controllerOf, isWorkload, keyOf, nameOf, qualifiedKind } from '../kube/objects.js';
import { formatSelector, widen } from '../kube/selectors.js';
import { valueAt } from '../manifests/manifest.js';
import type { Schema } from './irreversible.js';

/** What a namespace holds besides a workload. Each kind is listed once, however many workloads ask. */
export class ClusterReader {
  private readonly lists = new Map<string, Promise<unknown>>();
  private readonly expected = new Map<string, Service | Workload>();

  /** `dropped` are the objects that the release is going to prune, by `keyOf`. */
  constructor(
    readonly client: Client,
    readonly dropped: ReadonlySet<string> = new Set(),
  ) {}

  list<K extends string>(kind: K, namespace: string, resource?: Resource): Promise<ObjectOf<K>[]> {
    const key = `${qualifiedKind({ kind, ...resource })} ${namespace}`;
    return this.once(key, () => this.client.at(resource).list(kind, namespace));
  }

  /** What the workload's selector matches, and perhaps more: the release's workloads of a kind share one request. */
  selectedBy<K extends string>(workload: Workload, kind: K): Promise<ObjectOf<K>[]> {
    const { namespace } = workload.metadata;
    const list = (workloads: Workload[]): Promise<ObjectOf<K>[]> =>
      this.client.list(kind, namespace, {
        labelSelector: formatSelector(widen(workloads.map(({ spec }) => spec.selector))),
      });
    if (!this.expected.has(keyOf(workload))) return list([workload]);
    return this.once(`${kind} ${namespace} of ${workload.kind}`, () =>
      list(this.expectedIn(namespace).filter((each): each is Workload => each.kind === workload.kind)),
    );
  }

  /** All nodes, or none if there are more than `most`. */
  nodes(most?: number): Promise<ClusterNode[]> {
    return this.once(`nodes ${most}`, async () => {
      const request = { path: '/api/v1/nodes', query: { limit: most?.toString() } };
      const { items, metadata } = await this.client.call<{ items: ClusterNode[]; metadata: object }>(request);
      return 'continue' in metadata ? [] : items;
    });
  }

  /** A Service or workload as the release will have it. */
  expect(object: Service | Workload): void {
    this.expected.set(keyOf(object), object);
  }

  /** The Services as they will be before any pod moves. */
  async services(namespace: string): Promise<Service[]> {
    const expected = this.expectedIn(namespace).filter((object) => object.kind === 'Service');
    const live = await this.list('Service', namespace);
    return [...live.filter((service) => !this.expected.has(keyOf(service))), ...expected];
  }

  /** The workloads as they are, and then those of the release as they will be. */
  async workloads(namespace: string): Promise<Workload[]> {
    const lists = await Promise.all(WORKLOAD_KINDS.map((kind) => this.list(kind, namespace).catch(ignoring(403))));
    return [...lists.flatMap((list): Workload[] => list ?? []), ...this.expectedIn(namespace).filter(isWorkload)];
  }

  /** The workload's autoscaler, or `unknown` without the right to list them. */
  async autoscalerOf(workload: Address): Promise<Autoscaler | 'unknown' | undefined> {
    const all = await this.list('HorizontalPodAutoscaler', workload.metadata.namespace).catch(ignoring(403, 404));
    const scales = ({ spec: { scaleTargetRef } }: Autoscaler): boolean =>
      scaleTargetRef.kind === workload.kind && scaleTargetRef.name === nameOf(workload);
    return all ? all.filter((each) => !this.dropped.has(keyOf(each))).find(scales) : 'unknown';
  }

  /** Without the right to list autoscalers, one still shows in who set the replicas. */
  async isAutoscaled(workload: Objects[Kind]): Promise<boolean> {
    const autoscaler = await this.autoscalerOf(workload);
    if (autoscaler !== 'unknown') return autoscaler !== undefined;
    return (workload.metadata.managedFields ?? []).some(
      ({ manager, subresource }) => subresource === 'scale' && /^(kube-controller-manager|keda)/.test(manager ?? ''),
    );
  }

  /** Whether zero replicas are its autoscaler's own choice. KEDA makes that choice beside the autoscaler that it owns. */
  async scalesToZero(workload: Address): Promise<boolean> {
    const autoscaler = await this.autoscalerOf(workload);
    // An autoscaler that shows only in who set the replicas has set them to zero.
    if (typeof autoscaler !== 'object') return autoscaler === 'unknown';
    const { metadata, spec } = autoscaler;
    const isKedas = controllerOf(autoscaler)?.kind === 'ScaledObject' || metadata.labels?.['scaledobject.keda.sh/name'];
    return spec.minReplicas === 0 || Boolean(isKedas);
  }

  /** The schema of a custom kind. Unlike its definition, this is open to every account. */
  async schemaOf({ apiVersion = '', kind }: Address): Promise<Schema | undefined> {
    const path = `/openapi/v3/apis/${apiVersion}`;
    const document = await this.once(path, () => this.client.call({ path }).catch(ignoring(403, 404)));
    const schemas = Object.values(valueAt(document, ['components', 'schemas']) ?? {}) as Schema[];
    return schemas.find((schema) => schema['x-kubernetes-group-version-kind']?.some((each) => each.kind === kind));
  }

  private once<T>(key: string, read: () => Promise<T>): Promise<T> {
    if (!this.lists.has(key)) this.lists.set(key, read());
    return this.lists.get(key) as Promise<T>;
  }

  private expectedIn(namespace: string): (Service | Workload)[] {
    return [...this.expected.values()].filter(({ metadata }) => metadata.namespace === namespace);
  }
}
