import {
  type Address,
  type Deployment,
  isKind,
  type Labels,
  nameOf,
  placeOf,
  referenceTo,
  titleOf,
  type Workload,
} from '../kube/objects.js';
import { isMap, valueAt } from '../manifests/manifest.js';
import { Refusal } from '../refusal.js';
import type { Surroundings } from '../workloads/surroundings.js';
import type { Located } from './locate.js';
import { checkServicesStay } from './service-changes.js';
import { isForWorkload, wishFor } from './wish.js';
import { gatherWishes, invalidManifests, type Request, type Wishes } from './wishes.js';

/** The Deployment that serves, and the user's own second one, live or as its manifest has it. */
export interface Pairing {
  first: Deployment;
  second: Deployment;
}

/** What the command line says. `named` is its target, and `second` what `--with` names. */
export interface PairRequest {
  named: Workload[];
  second?: string;
  located: Located[];
}

/** `--with` asks for a pair. So does a `-f` that lacks the target and holds one Deployment of another name. */
export async function findPairing({ client }: Surroundings, request: PairRequest): Promise<Pairing | undefined> {
  const { named, second: name, located } = request;
  const deployments = located.flatMap(({ object }) => (isKind(object, 'Deployment') ? [object] : []));
  const inManifests = (address: Address): Deployment | undefined =>
    deployments.find((each) => placeOf(each) === placeOf(address));
  const first = named.length === 1 && named[0]?.kind === 'Deployment' ? named[0] : undefined;
  if (name === undefined) {
    const [only, ...more] = deployments;
    if (!first || !only || more.length > 0 || inManifests(first)) return undefined;
    if (only.metadata.namespace === first.metadata.namespace) return { first, second: only };
    throw new Refusal('NotAPair', `${titleOf(first)} and ${titleOf(only)} are not a pair: their namespaces differ.`);
  }
  if (!first)
    throw new Refusal('InvalidTarget', '--with needs one target that exists: the Deployment that serves now.');
  if (name === nameOf(first)) throw new Refusal('InvalidOption', `--with names the target itself, ${titleOf(first)}.`);
  if (inManifests(first))
    throw new Refusal(
      'InvalidOption',
      `With --with, only the second Deployment changes, so the manifests must not hold ${titleOf(first)}.`,
    );
  const address = { kind: 'Deployment', metadata: { namespace: first.metadata.namespace, name } } as const;
  const second = inManifests(address) ?? (await client.get(address));
  if (second) return { first, second };
  throw new Refusal(
    'WorkloadNotFound',
    `There is no Deployment "${name}" in namespace "${first.metadata.namespace}". Create it, or give its manifest with -f.`,
  );
}

/** What is asked of the target goes to the second. The first is moved by the pair alone, whatever it reads. */
export async function gatherPairWishes(around: Surroundings, request: Request, pairing: Pairing): Promise<Wishes> {
  const { first, second } = pairing;
  const located = await Promise.all(request.located.map((each) => keepingItsSide(around, each, pairing)));
  const gathered = await gatherWishes(around, { ...request, located, targets: [second] });
  const wishes = gathered.wishes.filter(({ wanted }) => placeOf(wanted) !== placeOf(first));
  const { stored = first } =
    wishes.filter(isForWorkload).find(({ wanted }) => placeOf(wanted) === placeOf(second)) ?? {};
  const faults = checkServicesStay(wishes, [{ ...wishFor(first), stored }]);
  if (faults.length > 0) throw invalidManifests(faults);
  // After a promotion the first reads the second's copies of configuration, which must then outlive the second.
  for (const { copyOf, wanted } of wishes) {
    const owners = copyOf ? wanted.metadata.ownerReferences : undefined;
    if (owners?.every(({ uid }) => uid !== first.metadata.uid)) owners.push(referenceTo(first));
  }
  return { wishes, notes: gathered.notes.filter(({ workload }) => workload !== titleOf(first)) };
}

/** Applied as written, a Service that names the other side would move the traffic before any pod is ready. */
async function keepingItsSide(around: Surroundings, located: Located, { first, second }: Pairing): Promise<Located> {
  const { object } = located;
  const { namespace } = first.metadata;
  const selector = valueAt(object, ['spec', 'selector']);
  if (!isKind(object, 'Service') || object.metadata.namespace !== namespace || !isMap(selector)) return located;
  const live = (await around.list('Service', namespace)).find((each) => nameOf(each) === nameOf(object));
  const kept = Object.entries(live?.spec.selector ?? {}).filter(([key, value]) => {
    const values = [first, second].map((each) => valueAt(each, ['spec', 'template', 'metadata', 'labels', key]));
    return key in selector && values.includes(value) && values.includes(selector[key]);
  });
  const spec = { ...object.spec, selector: { ...(selector as Labels), ...Object.fromEntries(kept) } };
  return { ...located, object: { ...object, spec } as Located['object'] };
}
