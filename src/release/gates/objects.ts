import type { Made } from '../../gates/gate.js';
import { collectionPath } from '../../kube/client.js';
import { ignoring } from '../../kube/errors.js';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { type AnyObject, isDeleted, type Labels, RESOURCES, type Resource } from '../../kube/objects.js';
import { formatSelector } from '../../kube/selectors.js';
import type { Lock } from '../lock.js';
import type { ReleaseRecord } from '../record.js';
import type { Session } from '../session.js';

const GATE_LABEL = 'kube-rollout/gate';

export interface Grounds {
  session: Session;
  record: ReleaseRecord;
  lock: Lock;
  save(): Promise<void>;
}

/** What gates create: it is written under the lock, owned by the record, and gone when the release ends. */
export class GateObjects {
  readonly marks: Labels;

  constructor(private readonly grounds: Grounds) {
    this.marks = { [RELEASE_LABEL]: grounds.record.state.key, [GATE_LABEL]: 'true' };
  }

  /** A request that has begun is not cancelled, or it could land after the clean-up. */
  async create(object: Made, resource: Resource, signal: AbortSignal): Promise<AnyObject> {
    const { session, record, lock, save } = this.grounds;
    const { namespace, labels } = object.metadata;
    const traces = record.state.gates?.traces ?? [];
    const trace = { namespace, kind: object.kind, resource };
    if (!traces.some((each) => each.namespace === namespace && each.kind === object.kind)) traces.push(trace);
    await save();
    const owner = (await record.owners(lock.fence)).get(namespace);
    const metadata = { ...object.metadata, labels: { ...labels, ...this.marks }, ownerReferences: owner && [owner] };
    const client = session.client.at(resource);
    signal.throwIfAborted();
    client.connection.log.info({ verb: 'create', kind: object.kind, name: metadata.name }, 'write');
    const created = await client.create<string>({ ...object, metadata }, { fence: lock.fence }).catch(ignoring(409));
    return created ?? (await client.get(object)) ?? this.create(object, resource, signal);
  }

  async remove(object: AnyObject, resource: Resource): Promise<void> {
    const { session, lock } = this.grounds;
    session.client.connection.log.info({ verb: 'delete', kind: object.kind, name: object.metadata.name }, 'write');
    await session.client.at(resource).delete(object, { fence: lock.fence }).catch(ignoring(409));
  }

  /** Pods go last, when nothing replaces them. Whoever lacks the right to these leaves them to the garbage collector. */
  async removeAll(): Promise<void> {
    const { session, record } = this.grounds;
    const traces = record.state.gates?.traces ?? [];
    const namespaces = [...new Set(traces.map(({ namespace }) => namespace))];
    const pods = namespaces.map((namespace) => ({ namespace, kind: 'Pod', resource: RESOURCES.Pod }));
    const query = { labelSelector: formatSelector({ matchLabels: this.marks }) };
    for (const { namespace, kind, resource } of [...traces, ...pods]) {
      const path = collectionPath(resource, namespace);
      const list = await session.client.call<{ items: AnyObject[] | null }>({ path, query }).catch(ignoring(403));
      const live = (list?.items ?? []).filter((each) => !isDeleted(each));
      await Promise.all(live.map((each) => this.remove({ ...each, kind }, resource).catch(ignoring(403))));
    }
  }
}
