import { type DryRunWrite, dryRunWrites } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { type Deployment, nameOf, type Service, titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isLive } from '../../kube/pods.js';
import { create } from '../../kube/writes.js';
import { previewName, previewService } from '../../services/preview.js';
import { servicesFor } from '../../services/services.js';
import { draining } from '../deployment/dry-runs.js';
import { holding } from '../workload/annotations.js';
import type { Intent } from '../workload/driver.js';
import { listSelected } from '../workload/watches.js';
import { mixesVersions, withLabel } from './routing.js';
import type { PairSpec } from './state.js';

type Terms = Pick<Intent, 'key' | 'plan'>;

/** Tries each kind of write that the pair needs, forwards and back. `all` are the Services of its namespace. */
export async function dryRunPair(client: Client, spec: PairSpec, all: Service[], terms: Terms): Promise<void> {
  const switched = all.filter((service) => spec.switched.some(({ name }) => name === nameOf(service)));
  const others = all.filter((service) => !switched.includes(service));
  const { labels } = spec.first.before.spec.template.metadata;
  // A switch takes a whole side out of its Services at once.
  const drainsSingly = spec.endsOn === 'first' ? !spec.first.addOnly : servicesFor(others, labels).length > 0;
  await dryRunWrites(client, [
    ...scalings(spec, terms),
    ...switched.flatMap((service) => selections(spec, service, terms)),
    ...previews(spec, switched, terms),
    ...(drainsSingly ? await drains(client, spec, all) : []),
  ]);
}

function scalings({ first, second, draft, endsOn }: PairSpec, { key }: Terms): DryRunWrite[] {
  const scaling = (deployment: Deployment, replicas: number): DryRunWrite => ({
    purpose: `scale ${titleOf(deployment)} to ${replicas}`,
    write: holding(deployment, key, deployment, ({ spec }) => Object.assign(spec, { replicas })),
  });
  const isRefitted = fingerprint(second.template) !== fingerprint(second.before.spec.template);
  return [
    ...(endsOn === 'second' || !first.addOnly ? [scaling(first.before, 0)] : []),
    ...(draft ? [] : [scaling(second.before, first.before.spec.replicas)]),
    ...(isRefitted ? [scaling(second.before, 0)] : []),
  ];
}

function selections({ label, first, endsOn }: PairSpec, service: Service, { key, plan }: Terms): DryRunWrite[] {
  const own = service.spec.selector ?? {};
  const isNarrowed = endsOn === 'second' || first.addOnly;
  const values = [...(mixesVersions(plan) ? [undefined] : []), ...(isNarrowed ? [label.first, label.second] : [])];
  return values
    .filter((value) => value !== own[label.key])
    .map((value) => ({
      purpose: `change the selector of ${titleOf(service)}`,
      write: holding(service, key, first.before, (draft) => {
        draft.spec.selector = withLabel(own, label.key, value);
      }),
    }));
}

function previews({ second: { before } }: PairSpec, switched: Service[], { key, plan }: Terms): DryRunWrite[] {
  if (!plan.some((step) => step.kind === 'stage' && step.preview)) return [];
  const [name, namespace] = [previewName(nameOf(before)), before.metadata.namespace];
  const metadata = { name, namespace, labels: { [RELEASE_LABEL]: key } };
  const write = create(previewService(metadata, before.spec.template.metadata.labels, switched));
  return [{ purpose: `create service/${name}`, write }];
}

async function drains(client: Client, { first }: PairSpec, all: Service[]): Promise<DryRunWrite[]> {
  const pod = (await listSelected(client, 'Pod', [first.before])).find(isLive);
  return pod ? draining(pod, all, first.policyKeys) : [];
}
