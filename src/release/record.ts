import { gunzipSync, gzipSync } from 'node:zlib';
import type { Client } from '../kube/client.js';
import type { Fence } from '../kube/connection.js';
import { hasStatus, ignoring } from '../kube/errors.js';
import { RELEASE_LABEL } from '../kube/marks.js';
import {
  type Address,
  addressOf,
  type ConfigMap,
  type Draft,
  isDeleted,
  type Objects,
  type OwnerReference,
  referenceTo,
  type Secret,
} from '../kube/objects.js';
import type { Failure } from '../member/member.js';
import type { Settings } from '../plan/settings.js';
import type { Plan } from '../plan/steps.js';
import { Refusal } from '../refusal.js';
import type { Saved, Subject } from '../workloads/deployment/state.js';

export const FORMAT = 1;
const DATA_KEY = 'release.json';
/** An object holds one mebibyte. */
const CHUNK_BYTES = 900_000;

/** A release under way. Anyone who may view the namespace can read this, so whole objects stay out of it. */
export interface ReleaseState {
  format: typeof FORMAT;
  id: string;
  key: string;
  strategy: string;
  startedAt: string;
  updatedAt: string;
  settings: Settings;
  plan: Plan;
  /** The index of the step under way. */
  place: number;
  /**
   * `new` has changed nothing yet. `halted` has failed and was left so. `aborting` and `failing` are
   * on their way back.
   */
  phase: 'new' | 'running' | 'paused' | 'halted' | 'aborting' | 'failing';
  failure?: Failure;
  members: {
    kind: 'Deployment';
    name: string;
    images: Record<string, string>;
    /** Of the new template. */
    fingerprint: string;
    candidate?: string;
    previousRevision?: number;
    memory: Saved;
  }[];
  /** The number of Secrets that hold the subjects. */
  chunks: number;
}

export function isGoingBack({ phase }: ReleaseState): boolean {
  return phase === 'aborting' || phase === 'failing';
}

export class RecordLost extends Error {
  override readonly name = 'RecordLost';
}

/** The ConfigMap that lets a release outlive its process, and the Secrets that hold its objects. */
export class ReleaseRecord {
  readonly state: ReleaseState;
  private secrets?: Secret[];
  private isLost = false;

  private constructor(
    private readonly client: Client,
    private configMap: ConfigMap,
  ) {
    this.state = parseState(configMap);
  }

  /** The records in a namespace, or those of the given workloads. */
  static async find(client: Client, namespace: string, owners?: string[]): Promise<ReleaseRecord[]> {
    const all = await client.list('ConfigMap', namespace, { labelSelector: RELEASE_LABEL });
    const isWanted = ({ metadata }: ConfigMap): boolean =>
      metadata.ownerReferences?.some(({ uid }) => owners?.includes(uid) ?? true) ?? false;
    return all.filter((each) => isWanted(each) && !isDeleted(each)).map((each) => new ReleaseRecord(client, each));
  }

  /** The workloads own the record, so that deleting the app deletes its candidate too. */
  static async create(
    client: Client,
    state: Omit<ReleaseState, 'chunks'>,
    subjects: Subject[],
    fence: Fence,
  ): Promise<ReleaseRecord> {
    const packed = gzipSync(JSON.stringify(subjects));
    const chunks = Math.ceil(packed.length / CHUNK_BYTES);
    const namespace = subjects[0]?.before.metadata.namespace ?? '';
    const labels = { [RELEASE_LABEL]: state.key };
    // Names are unique to the release, so a conflict means that our own first attempt got through.
    const store = async <K extends 'ConfigMap' | 'Secret'>(draft: Draft<K> & Address<K>): Promise<Objects[K]> =>
      (await client.create<K>(draft, { fence }).catch(ignoring(409))) ?? (await client.get<K>(draft)) ?? lost();
    const configMap = await store<'ConfigMap'>({
      kind: 'ConfigMap',
      metadata: {
        name: `rollout-${state.key}`,
        namespace,
        labels,
        ownerReferences: subjects.map(({ before }) => referenceTo(before)),
      },
      data: { [DATA_KEY]: JSON.stringify({ ...state, chunks }) },
    });
    const record = new ReleaseRecord(client, configMap);
    record.secrets = [];
    try {
      for (const [index, name] of record.secretNames.entries()) {
        const chunk = packed.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES).toString('base64');
        const metadata = { name, namespace, labels, ownerReferences: [record.reference] };
        record.secrets.push(
          await store<'Secret'>({
            kind: 'Secret',
            type: 'kube-rollout/release',
            immutable: true,
            metadata,
            data: { chunk },
          }),
        );
      }
    } catch (error) {
      if (hasStatus(error, 400, 403, 422)) await record.delete(fence);
      throw error;
    }
    return record;
  }

  get reference(): OwnerReference {
    return referenceTo(this.configMap);
  }

  get workloadNames(): string[] {
    return this.state.members.map(({ name }) => name);
  }

  /** Absent if a Secret is missing: its run was killed before it wrote them, or someone deleted one. */
  async loadSubjects(): Promise<Subject[] | undefined> {
    const secrets = await this.loadSecrets();
    if (secrets.length < this.state.chunks) return undefined;
    return JSON.parse(
      gunzipSync(Buffer.concat(secrets.map(({ data }) => Buffer.from(data?.chunk ?? '', 'base64')))).toString(),
    );
  }

  /** Stores the state if it has changed. The loss of the record is thrown once; a rollback can do without it. */
  async save(fence: Fence): Promise<void> {
    if (this.isLost || JSON.stringify(this.state) === this.configMap.data?.[DATA_KEY]) return;
    this.state.updatedAt = new Date().toISOString();
    const data = { [DATA_KEY]: JSON.stringify(this.state) };
    while (this.configMap.data?.[DATA_KEY] !== data[DATA_KEY]) {
      // We hold the lock, so a conflict is a reply that got lost, or someone's label.
      const stored =
        (await this.client.update({ ...this.configMap, data }, { fence }).catch(ignoring(404, 409))) ??
        (await this.client.get(this.configMap));
      this.isLost = stored === undefined;
      this.configMap = stored ?? lost();
    }
  }

  /** The record goes first: Secrets without it are garbage, which Kubernetes collects if we are killed here. */
  async delete(fence: Fence): Promise<void> {
    const secrets = await this.loadSecrets();
    await this.client.delete(this.configMap, { fence });
    await Promise.all(secrets.map((secret) => this.client.delete(secret, { fence })));
  }

  private get secretNames(): string[] {
    return Array.from({ length: this.state.chunks }, (_, index) => `${this.configMap.metadata.name}-${index}`);
  }

  private async loadSecrets(): Promise<Secret[]> {
    const read = (name: string): Promise<Secret | undefined> =>
      this.client.get(addressOf('Secret', this.configMap.metadata.namespace, name));
    this.secrets ??= (await Promise.all(this.secretNames.map(read))).filter((secret) => secret !== undefined);
    return this.secrets;
  }
}

function lost(): never {
  throw new RecordLost("someone deleted the release's record");
}

function parseState({ metadata, data }: ConfigMap): ReleaseState {
  let state: Partial<Omit<ReleaseState, 'format'> & { format: number }> | undefined;
  try {
    state = JSON.parse(data?.[DATA_KEY] ?? '');
  } catch {
    state = undefined;
  }
  const name = `configmap/${metadata.name}`;
  if (Number(state?.format) > FORMAT) {
    throw new Refusal(
      'NewerRecord',
      `A newer rollout wrote ${name} in format ${state?.format}; this one reads up to ${FORMAT}. Upgrade rollout to go on with that release.`,
    );
  }
  if (state?.format !== FORMAT || !Array.isArray(state.members) || !Array.isArray(state.plan)) {
    throw new Refusal(
      'DamagedRecord',
      `${name} should hold a release, and cannot be read. Delete it, which stops that release's new pods, and run \`rollout abort\`.`,
    );
  }
  return state as ReleaseState;
}
