import { z } from 'zod';
import { borrowed, untouched } from '../../apply/borrowed.js';
import type { PodHistories } from '../../health/pod-history.js';
import type { Deployment, DeploymentStrategy, ReplicaSet } from '../../kube/kinds.js';
import { fingerprint } from '../../kube/pod-template.js';
import type { Memory, Split } from '../../model/reconciler.js';
import { limitsSchema, methodSchema } from '../../model/steps.js';
import { opaque, podTemplate, workload } from '../../model/stored.js';
import { routerMemorySchema, routingSchema } from '../../routers/router.js';
import type { Exposure } from '../../services/drain.js';
import { recordedServiceSchema } from '../../services/services.js';
import { workloadSavedSchema } from '../workload/reconciler.js';

/** A Deployment's part in a release, as it was found and as it is wanted. It is stored, and never changes. */
export const specSchema = z.object({
  before: workload<Deployment>(),
  /** The revision that had most ready pods, and how many. */
  serving: z.object({ replicaSet: workload<ReplicaSet>(), ready: z.number() }).optional(),
  /** The new template, with the server's defaults and its webhooks' changes. */
  template: podTemplate,
  /** The template after the commit, if until then it names copies of configuration. */
  finalTemplate: podTemplate.optional(),
  /** Set only if a manifest changes them. */
  replicas: z.number().optional(),
  cause: z.string().optional(),
  /** The ReplicaSet that runs the new version until the hand-over. Absent if the template is simply written. */
  candidate: z.object({ name: z.string(), hash: z.string() }).optional(),
  /** All Services that select its pods. Only those that are `switched` are ever changed. */
  services: z.array(recordedServiceSchema.extend({ switched: z.boolean() })),
  /** The replicas are not ours to lower, as when an autoscaler sets them or several revisions share them. */
  addOnly: z.boolean(),
  /** The Services keep to one side whenever pods of the other start or stop. */
  resizesApart: z.literal(true).optional(),
  /** The cluster denies the pause that would hold its controller at the first wave. */
  mayNotPause: z.literal(true).optional(),
  /** Label keys that NetworkPolicies select on, which a draining pod should keep. */
  policyKeys: z.array(z.string()),
  /** The routes that were asked for and point at its Services. */
  routing: routingSchema.optional(),
  /** One of them would send requests to pods that are stopping, if a Service selected those. */
  usesStoppingPods: z.literal(true).optional(),
});
export type Spec = z.infer<typeof specSchema>;

const milestone = z.enum([
  'pulled',
  'waved',
  'drained',
  'adopted',
  'retired',
  'complete',
  'final',
  'taken-back',
  'undone',
  'recovered',
]);

export const savedSchema = workloadSavedSchema.extend({
  passed: z.array(milestone),
  replicas: borrowed(z.number()),
  strategy: borrowed(opaque<DeploymentStrategy>()),
  paused: borrowed(z.boolean()),
  /** The generation that our last write of the template was to make. */
  templateGeneration: z.number().optional(),
  /** What our Services may be pinned to, the latest one last. The empty string is no pin. */
  pins: z.array(z.string()),
  candidateSeen: z.boolean().optional(),
  /** The candidate has had no traffic, so it needs no drain. */
  staged: z.boolean().optional(),
  limits: limitsSchema.optional(),
  /** Only the pods of the first wave are there to be judged. */
  isAtFirstWave: z.boolean().optional(),
  /** How the controller was told to replace the pods, which is also the way back. */
  method: methodSchema.optional(),
  routing: routerMemorySchema.optional(),
});
export type Saved = z.infer<typeof savedSchema>;

export interface Seen {
  histories: PodHistories;
  exposure: Exposure;
  /** The counts chosen for a weight beside an autoscaler, which would otherwise chase each other. */
  sized?: { percent: number; replicas: number; split: Split };
  /** The number of drained pods that keep others off their nodes, and when to retry the pods that one has kept off. */
  repelling?: number;
  reschedulesAt?: number;
}

export type DeploymentMemory = Memory<Saved, Seen>;

export function initialMemory({ before: { spec }, replicas = spec.replicas, candidate, routing }: Spec): Saved {
  return {
    passed: [],
    replicas: { own: replicas, expected: [spec.replicas] },
    strategy: untouched(spec.strategy),
    paused: untouched(false),
    template: untouched(fingerprint(spec.template)),
    pins: [''],
    ...(candidate &&
      routing && { routing: { routes: routing.routes, routers: routing.routers, twins: routing.twins } }),
  };
}
