import type { Made } from '../../gates/gate.js';
import { gateLabels } from '../../gates/traces.js';
import type { Fence } from '../../kube/connection.js';
import { ApiError, ignoring } from '../../kube/errors.js';
import type { AnyObject, Resource } from '../../kube/kinds.js';
import { titleOf } from '../../kube/objects.js';
import { send, type Write } from '../../kube/writes.js';
import type { ManifestObject } from '../../manifests/manifest.js';
import { withoutSecrets } from '../../manifests/redaction.js';
import { NoAnswer } from '../../model/no-answer.js';
import { Refusal } from '../../refusal.js';
import type { Lock } from '../../store/lock.js';
import type { ReleaseRecord } from '../../store/record.js';
import type { Session } from '../session.js';

const DELETING_MS = 5000;

/** The run that gates are a part of. */
export interface RunContext {
  session: Session;
  record: ReleaseRecord;
  lock: Lock;
  save(): Promise<void>;
}

/** How long a gate waits for a write that the server keeps failing, and how it says so. */
interface RetryLimit {
  signal: AbortSignal;
  timeoutMs: number;
  warn(text: string): void;
}

/** What gates create: it is written under the lock, owned by the record, and gone when the release ends. */
export class GateObjects {
  constructor(private readonly run: RunContext) {}

  /** A request that has begun is not cancelled, or it could land after the clean-up. */
  async create(object: Made, resource: Resource, limit: RetryLimit): Promise<AnyObject> {
    const { session, record, lock, save } = this.run;
    const { signal, timeoutMs, warn } = limit;
    const { namespace, labels } = object.metadata;
    const traces = record.state.gates?.traces ?? [];
    const trace = { namespace, kind: object.kind, resource };
    if (!traces.some((each) => each.namespace === namespace && each.kind === object.kind)) traces.push(trace);
    await save();
    const owner = (await record.owners(lock.fence)).get(namespace);
    const metadata = {
      ...object.metadata,
      labels: { ...labels, ...gateLabels(record.state.key, object.kind) },
      ownerReferences: owner && [owner],
    };
    signal.throwIfAborted();
    const problem = `${titleOf(object)} cannot be created`;
    const wordsOf = ({ message }: Error): string => withoutSecrets(message, object as unknown as ManifestObject);
    const hint = "Check the cluster's admission webhooks.";
    const giveUp = (error: ApiError): NoAnswer =>
      new NoAnswer({ reason: 'Rejected', message: problem, detail: wordsOf(error), hint });
    const fence = this.fenceWith((error, lastedMs) => {
      signal.throwIfAborted();
      if (lastedMs > timeoutMs) throw giveUp(error);
      warn(`${problem} yet: ${wordsOf(error)}`);
    });
    const write: Write = { verb: 'create', object: { ...object, metadata }, resource };
    const created = await send(write, session.client, { fence }).catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error;
      if (error.status !== 409) throw error.status >= 500 ? giveUp(error) : new ApiError(error.status, wordsOf(error));
    });
    return created ?? (await session.client.at(resource).get(object)) ?? this.create(object, resource, limit);
  }

  /** What the server will not delete is left to the garbage collector: that is no reason to fail a release. */
  async remove(object: AnyObject, resource: Resource): Promise<void> {
    const { client } = this.run.session;
    const fence = this.fenceWith(({ message }, lastedMs) => {
      if (lastedMs > DELETING_MS) throw new Refusal('Rejected', message);
    });
    await send({ verb: 'delete', object, resource }, client, { fence })
      .catch(ignoring(403, 409))
      .catch((error: unknown) => {
        if (!(error instanceof ApiError || error instanceof Refusal)) throw error;
        client.connection.warn(`${titleOf(object)} cannot be deleted: ${error.message}`);
      });
  }

  /** The lock's clock stands still in an outage, so only the time counts in which the server takes other writes. */
  private fenceWith(onServerError: (error: ApiError, lastedMs: number) => void): Fence {
    const { lock } = this.run;
    const began = lock.clock();
    return async (lastError) => {
      await lock.fence();
      if (lastError instanceof ApiError && lastError.status >= 500) onServerError(lastError, lock.clock() - began);
    };
  }
}
