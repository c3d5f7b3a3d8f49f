import { klona } from 'klona/json';
import pMap from 'p-map';
import { titleFor } from '../engine/conclusion.js';
import type { Gating } from '../engine/gates/scheduler.js';
import type { Session } from '../engine/session.js';
import { checkTimeout } from '../gates/catalog.js';
import type { GatedWorkload, Preparation } from '../gates/gate.js';
import type { PodTemplate, Service, Workload, WorkloadKind } from '../kube/kinds.js';
import { addressOf, isKind, nameOf, titleOf } from '../kube/objects.js';
import { containersOf, isReady } from '../kube/pods.js';
import { formatSelector } from '../kube/selectors.js';
import { parseOptions } from '../model/options.js';
import type { RecordEntry } from '../model/reconciler.js';
import type { InstallSpec } from '../reconcilers/workload/install.js';
import { listChoices, Refusal } from '../refusal.js';
import { servicesFor } from '../services/services.js';
import type { ReleaseRecord } from '../store/record.js';
import type { ReleaseArgs } from './args.js';
import { checkPermissions } from './permissions.js';
import type { PlannedChange } from './planned-changes.js';

const AT_ONCE = { concurrency: 8 };

export type Found = Pick<Preparation, 'workload' | 'template' | 'services'>;

interface Candidate {
  entry: RecordEntry;
  object: Workload;
  template: PodTemplate;
}

export function gatedAmongChanges(
  session: Session,
  { change, target }: ReleaseArgs,
  changes: PlannedChange[],
): Promise<Found[]> {
  const candidates = changes
    .filter(({ entry }) => entry.role !== 'object')
    .map(({ entry, live, spec, templates }) => {
      const object = live ?? (spec as InstallSpec).wanted;
      return { entry, object, template: templates.at(-1) ?? object.spec.template };
    });
  const wanted = (change.manifests?.located ?? []).flatMap(({ object }) => (isKind(object, 'Service') ? [object] : []));
  return readWorkloads(session, candidates, wanted, target.name);
}

/** Its templates are taken from its newest pods, since the workloads may not have theirs yet. */
export async function gatedInRecord(session: Session, record: ReleaseRecord): Promise<Found[]> {
  const read = async (entry: RecordEntry): Promise<Candidate[]> => {
    const namespace = entry.namespace ?? record.namespace;
    const object = await session.client.get(addressOf(entry.kind as WorkloadKind, namespace, entry.name));
    if (!object) return [];
    const template = klona(object.spec.template);
    for (const container of containersOf(template.spec))
      container.image = entry.images[container.name] ?? container.image;
    return [{ entry, object, template }];
  };
  const entries = record.state.members.filter(({ role }) => role !== 'object');
  return readWorkloads(session, (await pMap(entries, read, AT_ONCE)).flat(), []);
}

async function readWorkloads(
  { client }: Session,
  candidates: Candidate[],
  wanted: Service[],
  named?: string,
): Promise<Found[]> {
  const namespaces = [...new Set(candidates.map(({ object }) => object.metadata.namespace))];
  const existing = (await Promise.all(namespaces.map((namespace) => client.list('Service', namespace)))).flat();
  const examine = async ({ entry, object, template }: Candidate): Promise<Found> => {
    const { kind, metadata, spec } = object;
    const { name, namespace } = metadata;
    const services = [...wanted, ...existing].filter((each) => each.spec && each.metadata.namespace === namespace);
    const serving = [template, spec.template].flatMap((each) => servicesFor(services, each.metadata.labels));
    const labelSelector = formatSelector(spec.selector);
    const pods = entry.role === 'install' ? [] : await client.list('Pod', namespace, { labelSelector });
    const { containers, initContainers = [] } = template.spec;
    const workload: GatedWorkload = {
      ...{ kind, name, namespace, selector: spec.selector, isDefault: false },
      images: Object.fromEntries([...containers, ...initContainers].map(({ name, image = '' }) => [name, image])),
      ports: [...new Set(serving)]
        .flatMap((service) => service.spec.ports ?? [])
        .map((port) => ({ protocol: 'TCP', ...port })),
      oldPods: pods.filter(isReady).map(nameOf),
    };
    return { workload, template, services };
  };
  const found = await pMap(candidates, examine, AT_ONCE);
  const preferences: ((workload: GatedWorkload) => boolean)[] = [
    ({ name }) => name === named,
    ({ kind, ports }) => kind === 'Deployment' && ports.length > 0,
    ({ ports }) => ports.length > 0,
  ];
  const isDefault = preferences.find((holds) => found.some(({ workload }) => holds(workload))) ?? (() => true);
  for (const { workload } of found) workload.isDefault = isDefault(workload);
  return found;
}

/** Refuses gates that cannot work, and adds to the warnings. */
export async function checkGates(session: Session, home: string, gating: Gating, found: Found[]): Promise<void> {
  const { client, signal } = session;
  const { given, files, assignments, warnings } = gating;
  await checkNamedWorkloads(session, home, gating);
  if (gating.state.workloads.length === 0) warnings.push({ workload: 'gates', text: 'no pods change, so none runs' });
  const demands = assignments.flatMap(({ gate, options, workload }) =>
    (gate.needs?.(options) ?? []).map((need) => ({
      address: addressOf(workload.kind, need.namespace ?? workload.namespace, workload.name),
      needs: [need],
    })),
  );
  await checkPermissions(session, home, demands);
  const hide = session.gates.hiderOf(given);
  const common = {
    client,
    signal,
    timeoutMs: parseOptions(checkTimeout, given).checkTimeout,
    isComparing: given.compare === true,
  };
  for (const { gate, options, workload, title } of assignments) {
    const own = found.find(
      (each) => titleFor(each.workload) === title && each.workload.namespace === workload.namespace,
    );
    const warn = (text: string): void => void warnings.push({ workload: title, text: hide(`${gate.name}: ${text}`) });
    if (!own) continue;
    await gate
      .prepare?.(options, { ...own, ...common, workload, documentIn: (file) => files[file], tell: warn, warn })
      .catch((error: unknown) => {
        if (error instanceof Refusal) throw new Refusal(error.reason, hide(error.message), error.next);
        throw error;
      });
  }
}

/** A workload that the release leaves alone is no mistake: the same options serve every release of an application. */
async function checkNamedWorkloads(
  { client, namespace, gates }: Session,
  home: string,
  { given, state, warnings }: Gating,
): Promise<void> {
  const namespaces = [...new Set([namespace, home, ...state.workloads.map((each) => each.namespace)])];
  for (const { kind, name, flag } of gates.namedWorkloads(given)) {
    if (state.workloads.some((each) => each.kind === kind && each.name === name)) continue;
    const title = titleOf(addressOf(kind, '', name));
    const existing = await Promise.all(namespaces.map((each) => client.get(addressOf(kind, each, name))));
    if (!existing.some(Boolean))
      throw new Refusal(
        'WorkloadNotFound',
        `${flag} is for ${title}, which does not exist. ${listChoices(state.workloads.map(titleFor))}`,
      );
    warnings.push({ workload: title, text: `it is not part of this release, so its ${flag} is not used` });
  }
}
