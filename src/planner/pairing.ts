import type { ClusterReader } from '../apply/cluster-reader.js';
import type { Session } from '../engine/session.js';
import type { Address, Deployment, Labels, Workload } from '../kube/kinds.js';
import { addressOf, isKind, keyOf, nameOf, referenceTo, titleOf } from '../kube/objects.js';
import { isMap, valueAt } from '../manifests/manifest.js';
import { type Plan, usesCandidate } from '../model/steps.js';
import { Refusal } from '../refusal.js';
import type { ReleaseArgs } from './args.js';
import { type DesiredInput, desiredObjectFor, isForWorkload } from './desired-object.js';
import { type DesiredState, gatherDesiredState, invalidManifests } from './desired-state.js';
import type { Located } from './locate.js';
import { checkServicesStay } from './service-changes.js';
import type { ResolvedTarget } from './target.js';

/** The Deployment that serves, and the user's own second one, live or as its manifest has it. */
export interface Pairing {
  first: Deployment;
  second: Deployment;
}

/** The Deployment that `--with` names is read and locked with the target, as one in the manifests is. */
export function withSecond({ namespace }: Session, args: ReleaseArgs): ReleaseArgs {
  const { target, change } = args;
  if (change.second === undefined) return args;
  const objects = [addressOf('Deployment', namespace, change.second), ...(target.objects ?? [])];
  return { ...args, target: { ...target, objects } };
}

/** The user's own pair, if the command is about one. Only a plan that runs two versions side by side has a use for it. */
export async function pairingOf(
  reader: ClusterReader,
  { change, strategy }: ReleaseArgs,
  { named }: ResolvedTarget,
  plan: Plan,
): Promise<Pairing | undefined> {
  const { second, manifests, images } = change;
  const isPossible = usesCandidate(plan) && plan.every((step) => !('limits' in step));
  // Without a pair, images give a target that is not in the manifests a meaning of its own.
  if (!isPossible && second === undefined && images.length > 0) return undefined;
  const pairing = await findPairing(reader, { named, second, located: manifests?.located ?? [] });
  if (!pairing || isPossible) return pairing;
  const [first, other] = [titleOf(pairing.first), titleOf(pairing.second)];
  const alone = second === undefined ? `, or leave out the target to release ${other} by itself` : '';
  throw new Refusal(
    'InvalidOption',
    `\`rollout ${strategy.name}\` replaces the pods of one Deployment, and cannot move from ${first} to ${other}. Use \`rollout blue-green\` or \`rollout canary\`${alone}.`,
  );
}

/** What the command line says. `named` is its target, and `second` what `--with` names. */
export interface PairRequest {
  named: Workload[];
  second?: string;
  located: Located[];
}

/** `--with` asks for a pair. So does a `-f` that lacks the target and holds one Deployment of another name. */
async function findPairing({ client }: ClusterReader, request: PairRequest): Promise<Pairing | undefined> {
  const { named, second: name, located } = request;
  const deployments = located.flatMap(({ object }) => (isKind(object, 'Deployment') ? [object] : []));
  const inManifests = (address: Address): Deployment | undefined =>
    deployments.find((each) => keyOf(each) === keyOf(address));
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
export async function gatherDesiredPair(
  reader: ClusterReader,
  request: DesiredInput,
  pairing: Pairing,
): Promise<DesiredState> {
  const { first, second } = pairing;
  const located = await Promise.all(request.located.map((each) => keepingItsSide(reader, each, pairing)));
  const gathered = await gatherDesiredState(reader, { ...request, located, targets: [second] });
  const desiredObjects = gathered.desiredObjects.filter(({ wanted }) => keyOf(wanted) !== keyOf(first));
  const { stored = first } =
    desiredObjects.filter(isForWorkload).find(({ wanted }) => keyOf(wanted) === keyOf(second)) ?? {};
  const faults = checkServicesStay(desiredObjects, [{ ...desiredObjectFor(first), stored }]);
  if (faults.length > 0) throw invalidManifests(faults);
  // After a promotion the first reads the second's copies of configuration, which must then outlive the second.
  for (const { copyOf, wanted } of desiredObjects) {
    const owners = copyOf ? wanted.metadata.ownerReferences : undefined;
    if (owners?.every(({ uid }) => uid !== first.metadata.uid)) owners.push(referenceTo(first));
  }
  return { desiredObjects, notes: gathered.notes.filter(({ workload }) => workload !== titleOf(first)) };
}

/** Applied as written, a Service that names the other side would move the traffic before any pod is ready. */
async function keepingItsSide(reader: ClusterReader, located: Located, { first, second }: Pairing): Promise<Located> {
  const { object } = located;
  const { namespace } = first.metadata;
  const selector = valueAt(object, ['spec', 'selector']);
  if (!isKind(object, 'Service') || object.metadata.namespace !== namespace || !isMap(selector)) return located;
  const live = (await reader.list('Service', namespace)).find((each) => nameOf(each) === nameOf(object));
  const kept = Object.entries(live?.spec.selector ?? {}).filter(([key, value]) => {
    const values = [first, second].map((each) => valueAt(each, ['spec', 'template', 'metadata', 'labels', key]));
    return key in selector && values.includes(value) && values.includes(selector[key]);
  });
  const spec = { ...object.spec, selector: { ...(selector as Labels), ...Object.fromEntries(kept) } };
  return { ...located, object: { ...object, spec } as Located['object'] };
}
