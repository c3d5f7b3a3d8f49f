import { HASH, imageOf, isReady } from './objects.js';

const describeRules = (rules) =>
  rules.map(({ backendRefs }) => backendRefs.map(({ name, weight }) => `${name} ${weight}`)).join(' | ');

const SUMMARIES = {
  Deployment: ({ spec }) =>
    `${spec.replicas} of ${imageOf(spec.template)}, ${JSON.stringify(spec.strategy)}${spec.paused ? ', paused' : ''}`,
  ReplicaSet: ({ spec, metadata }) => `${spec.replicas}, of the ${metadata.ownerReferences[0].kind}`,
  Service: ({ spec }) => (spec.selector[HASH] ? `pinned to ${spec.selector[HASH]}` : 'not pinned'),
  Pod: (pod) =>
    pod.metadata.deletionTimestamp
      ? 'stopping'
      : `${isReady(pod) ? 'ready' : 'not ready'}${pod.metadata.labels[HASH] ? '' : ', detached'}`,
  EndpointSlice: ({ endpoints = [] }) => `${endpoints.length} endpoints`,
  HTTPRoute: ({ spec, status }) => `${describeRules(spec.rules)}; in force: ${describeRules(status.inForce)}`,
};

/** A line for the trace of a failed run, if the change is one that a reader would want to see. */
export function describeChange(before, after) {
  const { kind, metadata } = before ?? after;
  const [was, is] = [before, after].map((object) => (object ? SUMMARIES[kind](object) : 'gone'));
  return was === is || was === 'stopping' ? undefined : `  ${kind} ${metadata.name}: ${is}`;
}
