import { z } from 'zod';
import { belongsTo, isKept } from '../../apply/helm.js';
import { isNeverDeleted, waveOf } from '../../apply/order.js';
import type { AnyObject } from '../../kube/kinds.js';
import { addressOf, controllerOf, isDeleted, isWorkload, keyOf, titleOf } from '../../kube/objects.js';
import { valueAt } from '../../manifests/manifest.js';
import type { App } from '../../model/app.js';
import { ReconcileContext } from '../../model/reconcile-context.js';
import { type Memory, type Progress, type Reconciler, type ReconcilerType, WAVES } from '../../model/reconciler.js';
import { addressSchema, opaque, resourceSchema } from '../../model/stored.js';
import { holdOn } from '../workload/annotations.js';

const specSchema = z.object({
  app: opaque<App>({ name: z.string(), namespace: z.string() }),
  resource: resourceSchema,
  /** With its API version. */
  address: addressSchema,
  uid: z.string(),
});
export type PruneSpec = z.infer<typeof specSchema>;

const savedSchema = z.object({ whySpared: z.string().optional() });
type PruneMemory = Memory<z.infer<typeof savedSchema>>;

/** Why an object that the app's manifests have dropped must not be deleted. */
export function whySpared(live: AnyObject, app: App): string | undefined {
  if (isNeverDeleted(live)) return 'deleting it could lose data';
  if (!belongsTo(live, app)) return 'its marks no longer name this app';
  const owner = controllerOf(live);
  if (owner) return `${titleOf(addressOf(owner.kind, '', owner.name))} controls it`;
  if (valueAt(live, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted']) === 'Delete')
    return 'its retention policy would delete its volume claims with it';
  return isKept(live) ? 'its resource policy is keep' : undefined;
}

export const prunes: ReconcilerType<PruneSpec> = {
  stored: { spec: specSchema, saved: savedSchema },
  reconciler: pruning,
  watchSpecs: (specs) => specs.map(({ resource, address }) => ({ resource, address })),
  movesBy: () => 'apply',
  forecast: () => [],
};

/** The delete is refused if the object has changed since it was looked at, and then it is looked at again. */
function pruning({ app, resource, address, uid }: PruneSpec): Reconciler<PruneMemory> {
  const title = titleOf(address);
  // A custom object goes before its operator, which may have to finalize it.
  const written = isWorkload(address) ? (WAVES.other + WAVES.service) / 2 : waveOf(address, false);
  return {
    title,
    namespace: address.metadata.namespace,
    wave: () => WAVES.pruning - written,
    reconcile: (_goal, _observed, memory) => ({ writes: [], notices: [], memory }),
    finalize(observed, memory, now): Progress<PruneMemory> {
      const ctx = new ReconcileContext(now, {});
      const object = observed.read?.get(keyOf(address));
      if (!object || isDeleted(object)) return { writes: [], notices: [], memory };
      const refusal = observed.rejections?.[keyOf(address)];
      const why =
        (object.metadata.uid !== uid && 'someone else has created it anew') ||
        (holdOn(object) && 'another release holds it') ||
        (refusal && `the cluster refuses to delete it: ${refusal}`) ||
        whySpared(object, app);
      const obstacle = ctx.write('pruning it', why ? [] : [{ verb: 'delete', object, resource, optional: true }]);
      return { obstacle, writes: ctx.writes, notices: [], memory: { ...memory, saved: { whySpared: why } } };
    },
    report: (_, { saved }) => ({ spared: saved.whySpared ? [{ title, why: saved.whySpared }] : [] }),
  };
}
