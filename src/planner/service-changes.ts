import { isDeepStrictEqual } from 'node:util';
import type { Service } from '../kube/kinds.js';
import { isKind, titleOf } from '../kube/objects.js';
import { fingerprint } from '../kube/pod-template.js';
import { servicesFor, unpinnedSelector } from '../services/services.js';
import type { DesiredObject, DesiredWorkload } from './desired-object.js';

/** While old pods serve beside new ones, their Services must go on reaching them. Returns the manifests' faults. */
export function checkServicesStay(plain: DesiredObject[], workloads: DesiredWorkload[]): string[] {
  const moving = workloads.flatMap(({ live, stored }) =>
    live && fingerprint(live.spec.template) !== fingerprint(stored.spec.template) ? [live] : [],
  );
  return plain.flatMap(({ live, stored, manifest }) => {
    if (!live || !manifest || !isKind(live, 'Service') || !isKind(stored, 'Service')) return [];
    const served = moving.find(
      ({ metadata, spec }) =>
        metadata.namespace === live.metadata.namespace && servicesFor([live], spec.template.metadata.labels).length > 0,
    );
    const field = served && changedField(live, stored);
    if (!field) return [];
    const cause = `its ${field === 'selector' ? 'selector' : 'target port'} changes, so the old pods of ${titleOf(served)} would lose their traffic`;
    return [
      `${manifest.place(['spec', field])}: ${titleOf(live)}: ${cause}; change the Service in a release of its own, or use \`rollout rolling\``,
    ];
  });
}

function changedField(live: Service, wanted: Service): 'selector' | 'ports' | undefined {
  if (!isDeepStrictEqual(unpinnedSelector(live), unpinnedSelector(wanted))) return 'selector';
  const isMoved = wanted.spec.ports?.some((port) => {
    const earlier = live.spec.ports?.find(
      (each) => each.protocol === port.protocol && (each.port === port.port || each.name === port.name),
    );
    return earlier && earlier.targetPort !== port.targetPort;
  });
  return isMoved ? 'ports' : undefined;
}
