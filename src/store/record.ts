import { gunzipSync, gzipSync } from 'node:zlib';
import type { Client } from '../kube/client.js';
import type { Fence } from '../kube/connection.js';
import { hasStatus, ignoring } from '../kube/errors.js';
import { RECORD_SELECTOR, RELEASE_LABEL } from '../kube/marks.js';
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
import { Refusal } from '../refusal.js';
import { addressesOf, parseState, type ReleaseState, STATE_KEY } from './state.js';

/** An object holds one mebibyte. */
const CHUNK_BYTES = 900_000;

/** What only those who may read Secrets can see of a release. */
export interface Contents {
  /** One for each member. */
  specs: unknown[];
  /** A digest of what was asked for, unless that was only images. */
  change?: string;
}

export class RecordLost extends Refusal {
  constructor() {
    super('RecordLost', "someone deleted the release's record");
  }
}

/**
 * The ConfigMap that lets a release outlive its process, and the Secrets that hold its objects. Owners cannot
 * cross namespaces, so each further one with a workload has an anchor: a ConfigMap that names this one as its home.
 */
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

  /** The records of the releases in these namespaces. One that is not wanted is never parsed. */
  static async find(
    client: Client,
    namespaces: string[],
    isWanted: (configMap: ConfigMap) => boolean = () => true,
  ): Promise<ReleaseRecord[]> {
    const list = (namespace: string): Promise<ConfigMap[]> =>
      client.list('ConfigMap', namespace, { labelSelector: RECORD_SELECTOR });
    // An anchor whose home is gone stands in for it, as a record without Secrets.
    const followHome = async (each: ConfigMap): Promise<ConfigMap> =>
      (each.data?.home && (await client.get(addressOf('ConfigMap', each.data.home, each.metadata.name)))) || each;
    const all = (await Promise.all([...new Set(namespaces)].map(list))).flat();
    const homes = await Promise.all(all.filter((each) => !isDeleted(each) && isWanted(each)).map(followHome));
    return [...new Map(homes.map((each) => [each.metadata.uid, each])).values()].map(
      (each) => new ReleaseRecord(client, each),
    );
  }

  /** The workloads own the record, so that deleting the app deletes it too. */
  static async create(
    client: Client,
    home: { namespace: string; owners: OwnerReference[] },
    state: Omit<ReleaseState, 'chunks'>,
    { specs, change }: Contents,
    fence: Fence,
  ): Promise<ReleaseRecord> {
    const packed = gzipSync(JSON.stringify(specs));
    const chunks = Math.ceil(packed.length / CHUNK_BYTES);
    const { namespace, owners } = home;
    const labels = { [RELEASE_LABEL]: state.key };
    const configMap = await store<'ConfigMap'>(client, fence, {
      kind: 'ConfigMap',
      metadata: { name: `rollout-${state.key}`, namespace, labels, ownerReferences: owners },
      data: { [STATE_KEY]: JSON.stringify({ ...state, chunks }), savedBy: state.holder ?? '' },
    });
    const record = new ReleaseRecord(client, configMap);
    record.secrets = [];
    try {
      await record.owners(fence);
      for (const [index, name] of record.secretNames.entries()) {
        const chunk = packed.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES).toString('base64');
        const metadata = { name, namespace, labels, ownerReferences: [referenceTo(configMap)] };
        const data = { chunk, ...(change && { change }) };
        const secret = { kind: 'Secret', type: 'kube-rollout/release', immutable: true, metadata, data } as const;
        record.secrets.push(await store<'Secret'>(client, fence, secret));
      }
    } catch (error) {
      if (hasStatus(error, 400, 403, 422)) await record.delete(fence);
      throw error;
    }
    return record;
  }

  get namespace(): string {
    return this.configMap.metadata.namespace;
  }

  /** The run that last saved it. Version 0.1.0 names none, and drops the name of another. */
  get savedBy(): string | undefined {
    return this.configMap.data?.savedBy;
  }

  /** Its workloads, or its plain objects. */
  addresses(of: 'workloads' | 'objects'): Address[] {
    return addressesOf(this.state, this.namespace, of);
  }

  /** The owner of what the release runs for the time being, by namespace. An anchor that is missing is made. */
  async owners(fence: Fence): Promise<Map<string, OwnerReference>> {
    const anchors = Object.entries(this.state.anchors ?? {}).map(async ([namespace, ownerReferences]) => {
      const { name, labels } = this.configMap.metadata;
      const members = this.state.members.filter((entry) => entry.namespace === namespace);
      const alone = JSON.stringify({ ...this.state, phase: 'running', members, anchors: undefined });
      const metadata = { name, namespace, labels, ownerReferences };
      const draft = { kind: 'ConfigMap', metadata, data: { home: this.namespace, [STATE_KEY]: alone } } as const;
      return (await this.client.get(draft)) ?? store<'ConfigMap'>(this.client, fence, draft);
    });
    const all = [this.configMap, ...(await Promise.all(anchors))];
    return new Map(all.map((each) => [each.metadata.namespace, referenceTo(each)]));
  }

  /** Absent if a Secret is missing: its run was killed before it wrote them, or someone deleted one. */
  async loadContents(): Promise<Contents | undefined> {
    const secrets = await this.loadSecrets();
    if (secrets.length < this.state.chunks) return undefined;
    const packed = Buffer.concat(secrets.map(({ data }) => Buffer.from(data?.chunk ?? '', 'base64')));
    return { specs: JSON.parse(gunzipSync(packed).toString()), change: secrets[0]?.data?.change };
  }

  /** Stores the state if it has changed. The loss of the record is thrown once; a rollback can do without it. */
  async save(fence: Fence): Promise<void> {
    if (this.isLost || JSON.stringify(this.state) === this.configMap.data?.[STATE_KEY]) return;
    this.state.updatedAt = new Date().toISOString();
    const data = { [STATE_KEY]: JSON.stringify(this.state), savedBy: this.state.holder ?? '' };
    while (this.configMap.data?.[STATE_KEY] !== data[STATE_KEY]) {
      // We hold the lock, so a conflict is a reply that got lost, or someone's label.
      const stored =
        (await this.client.update({ ...this.configMap, data }, { fence }).catch(ignoring(404, 409))) ??
        (await this.client.get(this.configMap));
      this.isLost = stored === undefined;
      this.configMap = stored ?? lost();
    }
  }

  /** The record goes before its Secrets: without it they are garbage, which Kubernetes collects if we are killed here. */
  async delete(fence: Fence): Promise<void> {
    const secrets = await this.loadSecrets();
    const anchors = Object.keys(this.state.anchors ?? {}).map(async (namespace) => {
      const anchor = await this.client.get(addressOf('ConfigMap', namespace, this.configMap.metadata.name));
      if (anchor) await this.client.delete(anchor, { fence });
    });
    await Promise.all(anchors);
    await this.client.delete(this.configMap, { fence });
    await Promise.all(secrets.map((secret) => this.client.delete(secret, { fence })));
  }

  private get secretNames(): string[] {
    return Array.from({ length: this.state.chunks }, (_, index) => `${this.configMap.metadata.name}-${index}`);
  }

  private async loadSecrets(): Promise<Secret[]> {
    const read = (name: string): Promise<Secret | undefined> =>
      this.client.get(addressOf('Secret', this.namespace, name));
    this.secrets ??= (await Promise.all(this.secretNames.map(read))).filter((secret) => secret !== undefined);
    return this.secrets;
  }
}

function lost(): never {
  throw new RecordLost();
}

/** Names are unique to the release, so a conflict means that our own first attempt got through. */
async function store<K extends 'ConfigMap' | 'Secret'>(
  client: Client,
  fence: Fence,
  draft: Draft<K> & Address<K>,
): Promise<Objects[K]> {
  const stored = (await client.create<K>(draft, { fence }).catch(ignoring(409))) ?? (await client.get<K>(draft));
  return (stored as Objects[K] | undefined) ?? lost();
}
