import { z } from 'zod';
import { borrowed, untouched } from '../../apply/borrowed.js';
import type { PodHistories } from '../../health/pod-history.js';
import type { UpdateStrategy } from '../../kube/kinds.js';
import { fingerprint } from '../../kube/pod-template.js';
import type { Memory } from '../../model/reconciler.js';
import { limitsSchema, methodSchema } from '../../model/steps.js';
import { opaque, podTemplate, workload } from '../../model/stored.js';
import { workloadSavedSchema } from '../workload/reconciler.js';
import type { PodSet, SetKind } from './kind.js';

const version = z.object({ template: podTemplate, cause: z.string().optional() });

/** A StatefulSet's or DaemonSet's part in a release, as it was found and as it is wanted. It is stored, and never changes. */
export const specSchema = version.extend({
  before: workload<PodSet>(),
  /** Its template and change cause as they were. */
  earlier: version,
  revision: z.number().optional(),
  /** Set only if a manifest changes them. */
  replicas: z.number().optional(),
  /** Set only if a manifest changes it. */
  strategy: opaque<UpdateStrategy>().optional(),
  /** The update strategies that the cluster does not let it have. */
  avoids: z.object({ onDelete: z.boolean(), partition: z.boolean() }).optional(),
  movesBy: z.enum(['shift', 'replace']),
  /** It can stop after one pod, as a canary does. That rules a surge out. */
  hasFirstWave: z.literal(true).optional(),
  /** The number of its slots. */
  size: z.number(),
  /** The slots that had no ready pod. A rollback does not wait for them. */
  wereDown: z.array(z.string()),
  /** The slots that ran the wanted version already. A rollback leaves them so. */
  wereFresh: z.array(z.string()),
  /** The revision that had most ready pods above the partition, and their slots, if it was not that of the workload's template. */
  serving: version.extend({ revision: z.number(), slots: z.array(z.string()) }).optional(),
});
export type Spec = z.infer<typeof specSchema>;

const milestone = z.enum(['pulled', 'tried', 'complete', 'recovered']);

/** What the last step that moves pods has asked for. The steps after it keep to that. */
const target = z.object({ percent: z.number(), method: methodSchema, limits: limitsSchema });
export type Target = z.infer<typeof target>;

export const savedSchema = workloadSavedSchema.extend({
  passed: z.array(milestone),
  course: target.optional(),
  /** Absent for a DaemonSet. */
  replicas: borrowed(z.number()).optional(),
  strategy: borrowed(opaque<UpdateStrategy>()),
  /** The generation that our first write of the template was to make. */
  templateGeneration: z.number().optional(),
  /** The fingerprint of what that write stored, which a webhook may have altered. */
  stored: z.string().optional(),
  /** A write to the workload was decided on, and may have landed. */
  hasSteered: z.boolean().optional(),
  /** Its policy of deleting claims when it shrinks is suspended. */
  retainsClaims: z.boolean().optional(),
  /** The pods that the canary's last shift left on the old version. */
  kept: z.number().optional(),
  /** The old template is back for a while, so that pods which leave the canary start from it. */
  isLowering: z.boolean().optional(),
  /** The volume claims of the pods that the release added. */
  claims: z.array(z.string()).optional(),
});
export type Saved = z.infer<typeof savedSchema>;

export type SetMemory = Memory<Saved, { histories: PodHistories }>;

export function initialMemory(kind: SetKind, { before, replicas, strategy }: Spec): Saved {
  const had = before.spec.replicas;
  return {
    passed: [],
    replicas: had === undefined ? undefined : { own: replicas ?? had, expected: [had] },
    strategy: { own: strategy ?? kind.strategyOf(before), expected: [kind.strategyOf(before)] },
    template: untouched(fingerprint(before.spec.template)),
  };
}
