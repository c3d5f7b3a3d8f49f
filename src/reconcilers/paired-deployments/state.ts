import { z } from 'zod';
import { borrowed, untouched } from '../../apply/borrowed.js';
import type { Deployment } from '../../kube/kinds.js';
import type { Memory } from '../../model/reconciler.js';
import { stringMap, workload } from '../../model/stored.js';
import { recordedServiceSchema } from '../../services/services.js';
import { initialMemory, type Seen, savedSchema, specSchema } from '../deployment/state.js';

/** The pod label that tells the two Deployments apart, and its value on each. The first may lack it. */
const pairLabel = z.object({
  key: z.string(),
  first: z.string().optional(),
  second: z.string(),
});
export type PairLabel = z.infer<typeof pairLabel>;

/** Two Deployments of the user's own in a release. It is stored, and never changes. */
export const pairSpecSchema = z.object({
  /** The one that serves. Its `template` is its own with the second's containers. */
  first: specSchema,
  second: specSchema,
  /** The second, with no replicas, if the release creates it. */
  draft: workload<Deployment>().optional(),
  label: pairLabel,
  /** The Services whose selectors the release may change. */
  switched: z.array(recordedServiceSchema.extend({ selector: stringMap, isNew: z.boolean() })),
  /** The names of all Services that select either. */
  services: z.array(z.string()),
  /** The one that serves when the release has succeeded. */
  endsOn: z.enum(['first', 'second']),
  /** The replicas that the second has, or that its manifest asks for. */
  secondReplicas: z.number(),
  isSecondAutoscaled: z.boolean(),
});
export type PairSpec = z.infer<typeof pairSpecSchema>;

const milestone = z.enum(['promoted', 'complete', 'parked', 'restored']);

export const pairSavedSchema = z.object({
  passed: z.array(milestone),
  first: savedSchema,
  /** Absent while the release has yet to create it. */
  second: savedSchema.optional(),
  /** By the Service's name. */
  selectors: z.record(z.string(), borrowed(stringMap)),
  /** The last write that was meant to create or remove the second. It may or may not have landed. */
  sent: z.enum(['create', 'delete']).optional(),
  /** Someone else has sized the second, such as its autoscaler. */
  isSecondScaled: z.boolean().optional(),
  /** The replicas that the two had as their own before a switch became final. */
  formerReplicas: z.object({ first: z.number(), second: z.number() }).optional(),
  /** What someone else changed, apart from the fields of the two Deployments. */
  disturbance: z.string().optional(),
});
export type PairSaved = z.infer<typeof pairSavedSchema>;

export type PairSeen = Partial<Record<'first' | 'second', Seen>>;
export type PairMemory = Memory<PairSaved, PairSeen>;

export function initialPairMemory({ first, second, draft, switched }: PairSpec): PairSaved {
  return {
    passed: [],
    first: initialMemory(first),
    second: draft ? undefined : initialMemory(second),
    selectors: Object.fromEntries(switched.map(({ name, selector }) => [name, untouched(selector)])),
  };
}
