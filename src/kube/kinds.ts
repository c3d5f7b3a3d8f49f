import type * as k8s from '@kubernetes/client-node';

/**
 * An object as the API server sends it. client-node's typed clients drop fields that they do not know,
 * so objects travel as plain JSON and only borrow its types.
 */
type Plain<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Plain<T[Key]> } : T;

export type Labels = Record<string, string>;
export type Metadata = Plain<k8s.V1ObjectMeta> & {
  name: string;
  namespace: string;
  uid: string;
  resourceVersion: string;
};
type Stored<Name extends string, T> = Omit<Plain<T>, 'kind' | 'metadata' | 'spec'> & { kind: Name; metadata: Metadata };

export type PodSpec = Plain<k8s.V1PodSpec>;
export type Container = Plain<k8s.V1Container>;
export type ContainerStatus = Plain<k8s.V1ContainerStatus>;
export type LabelSelector = Plain<k8s.V1LabelSelector>;
export type OwnerReference = Plain<k8s.V1OwnerReference>;
export type ManagedFields = Plain<k8s.V1ManagedFieldsEntry>;
export type DeploymentStrategy = Plain<k8s.V1DeploymentStrategy>;
/** A StatefulSet's or DaemonSet's. */
export interface UpdateStrategy {
  type?: string;
  rollingUpdate?: DeploymentStrategy['rollingUpdate'] & { partition?: number };
}

export type PodTemplate = { metadata: Plain<k8s.V1ObjectMeta> & { labels: Labels }; spec: PodSpec };
type Controlling<Spec> = Omit<Plain<Spec>, 'template'> & { replicas: number; template: PodTemplate };

export type Deployment = Stored<'Deployment', k8s.V1Deployment> & {
  spec: Controlling<k8s.V1DeploymentSpec> & { strategy: DeploymentStrategy };
};
export type ReplicaSet = Stored<'ReplicaSet', k8s.V1ReplicaSet> & { spec: Controlling<k8s.V1ReplicaSetSpec> };
export type StatefulSet = Stored<'StatefulSet', k8s.V1StatefulSet> & { spec: Controlling<k8s.V1StatefulSetSpec> };
export type DaemonSet = Stored<'DaemonSet', k8s.V1DaemonSet> & {
  spec: Omit<Controlling<k8s.V1DaemonSetSpec>, 'replicas'>;
};
export type ControllerRevision = Stored<'ControllerRevision', k8s.V1ControllerRevision>;
export type Pod = Stored<'Pod', k8s.V1Pod> & { spec: PodSpec };
export type Service = Stored<'Service', k8s.V1Service> & { spec: Plain<k8s.V1ServiceSpec> };
export type ServicePort = NonNullable<Service['spec']['ports']>[number];
export type EndpointSlice = Stored<'EndpointSlice', k8s.V1EndpointSlice>;
export type KubeEvent = Stored<'Event', k8s.CoreV1Event>;
export type ConfigMap = Stored<'ConfigMap', k8s.V1ConfigMap>;
export type Secret = Stored<'Secret', k8s.V1Secret>;
export type Lease = Stored<'Lease', k8s.V1Lease> & { spec: Plain<k8s.V1LeaseSpec> };
export type Autoscaler = Stored<'HorizontalPodAutoscaler', k8s.V2HorizontalPodAutoscaler> & {
  spec: Plain<k8s.V2HorizontalPodAutoscalerSpec>;
};
export type NetworkPolicy = Stored<'NetworkPolicy', k8s.V1NetworkPolicy> & { spec: Plain<k8s.V1NetworkPolicySpec> };
export type Quota = Stored<'ResourceQuota', k8s.V1ResourceQuota> & { spec: Plain<k8s.V1ResourceQuotaSpec> };
export type Claim = Stored<'PersistentVolumeClaim', k8s.V1PersistentVolumeClaim> & {
  spec: Plain<k8s.V1PersistentVolumeClaimSpec>;
};
export type Job = Stored<'Job', k8s.V1Job>;
export type ClusterNode = Plain<k8s.V1Node>;

/** Of the Gateway API, which client-node has no types for. Plugins read it by its kind, as they do the others here. */
export type HttpRoute = {
  apiVersion?: string;
  kind: 'HTTPRoute';
  metadata: Metadata;
  spec: { parentRefs?: RouteParent[]; rules?: RouteRule[] };
  status?: { parents?: { parentRef: RouteParent; conditions?: RouteCondition[] }[] };
};
/** A GRPCRoute has the same parents, backends and matches on headers. */
export type GatewayRoute = Omit<HttpRoute, 'kind'> & { kind: string };
type RouteReference = { group?: string; kind?: string; namespace?: string; name: string; port?: number };
export type RouteParent = RouteReference & { sectionName?: string };
export type RouteBackend = RouteReference & { weight?: number };
export type RouteRule = {
  name?: string;
  matches?: { headers?: { type?: string; name: string; value: string }[] }[];
  backendRefs?: RouteBackend[];
};
export type RouteCondition = Pick<k8s.V1Condition, 'type' | 'status'> &
  Partial<Omit<k8s.V1Condition, 'lastTransitionTime'>>;

export interface Objects {
  Deployment: Deployment;
  ReplicaSet: ReplicaSet;
  StatefulSet: StatefulSet;
  DaemonSet: DaemonSet;
  ControllerRevision: ControllerRevision;
  Pod: Pod;
  Service: Service;
  EndpointSlice: EndpointSlice;
  Event: KubeEvent;
  ConfigMap: ConfigMap;
  Secret: Secret;
  Lease: Lease;
  HorizontalPodAutoscaler: Autoscaler;
  NetworkPolicy: NetworkPolicy;
  ResourceQuota: Quota;
  PersistentVolumeClaim: Claim;
  Job: Job;
  HTTPRoute: HttpRoute;
}
export type Kind = keyof Objects;

/** The kinds of workload, each with kubectl's short name. */
export const SHORT_NAMES = { Deployment: 'deploy', StatefulSet: 'sts', DaemonSet: 'ds' };
export type WorkloadKind = keyof typeof SHORT_NAMES;
export const WORKLOAD_KINDS = Object.keys(SHORT_NAMES) as WorkloadKind[];
export type Workload = Objects[WorkloadKind];

/** An object of any kind, custom ones too. One that belongs to the whole cluster has no namespace. */
export type AnyObject = { apiVersion?: string; kind: string; metadata: Metadata };
export type ObjectOf<K extends string> = K extends Kind ? Objects[K] : AnyObject;

/** Where the API server keeps the objects of a kind. */
export interface Resource {
  apiVersion: string;
  plural: string;
  isClusterWide?: boolean;
}

/** Enough to find an object. */
export interface Address<K extends string = string> {
  /** May be left out for the kinds in `RESOURCES`. */
  apiVersion?: string;
  kind: K;
  metadata: { name: string; namespace: string };
}

/** An object that the server has not stored yet. */
export type Draft<K extends string = string> = K extends string
  ? Omit<ObjectOf<K>, 'metadata'> & { metadata: Omit<Metadata, 'uid' | 'resourceVersion'> }
  : never;

export const RESOURCES: Record<Kind, Resource> = {
  Deployment: { apiVersion: 'apps/v1', plural: 'deployments' },
  ReplicaSet: { apiVersion: 'apps/v1', plural: 'replicasets' },
  StatefulSet: { apiVersion: 'apps/v1', plural: 'statefulsets' },
  DaemonSet: { apiVersion: 'apps/v1', plural: 'daemonsets' },
  ControllerRevision: { apiVersion: 'apps/v1', plural: 'controllerrevisions' },
  Pod: { apiVersion: 'v1', plural: 'pods' },
  Service: { apiVersion: 'v1', plural: 'services' },
  EndpointSlice: { apiVersion: 'discovery.k8s.io/v1', plural: 'endpointslices' },
  Event: { apiVersion: 'v1', plural: 'events' },
  ConfigMap: { apiVersion: 'v1', plural: 'configmaps' },
  Secret: { apiVersion: 'v1', plural: 'secrets' },
  Lease: { apiVersion: 'coordination.k8s.io/v1', plural: 'leases' },
  HorizontalPodAutoscaler: { apiVersion: 'autoscaling/v2', plural: 'horizontalpodautoscalers' },
  NetworkPolicy: { apiVersion: 'networking.k8s.io/v1', plural: 'networkpolicies' },
  ResourceQuota: { apiVersion: 'v1', plural: 'resourcequotas' },
  PersistentVolumeClaim: { apiVersion: 'v1', plural: 'persistentvolumeclaims' },
  Job: { apiVersion: 'batch/v1', plural: 'jobs' },
  HTTPRoute: { apiVersion: 'gateway.networking.k8s.io/v1', plural: 'httproutes' },
};
