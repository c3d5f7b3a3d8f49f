import pMap from 'p-map';
import { type Group, groupBy } from '../group-by.js';
import type { Client } from './client.js';
import {
  type Address,
  type AnyObject,
  isWorkload,
  type Kind,
  keyOf,
  nameOf,
  type Objects,
  type Resource,
  type WorkloadKind,
} from './objects.js';

/** Beyond this many of a kind in a namespace, one list costs less than asking for each. */
const MOST_SINGLE_READS = 3;

/** Those of the objects that exist. */
export async function readMany<K extends Kind>(client: Client, addresses: Address<K>[]): Promise<Objects[K][]> {
  const groups = groupBy(addresses, ({ kind, metadata }) => `${kind} ${metadata.namespace}`);
  const read = async (group: Group<Address<K>>): Promise<(Objects[K] | undefined)[]> => {
    const [{ kind, metadata }] = group;
    const names = [...new Set(group.map(nameOf))];
    if (names.length <= MOST_SINGLE_READS)
      return Promise.all(
        names.map((name) => client.get({ kind, metadata: { ...metadata, name } }) as Promise<Objects[K]>),
      );
    const all = (await client.list(kind, metadata.namespace)) as Objects[K][];
    return names.map((name) => all.find((each) => nameOf(each) === name));
  };
  return (await Promise.all(groups.map(read))).flat().filter((object) => object !== undefined);
}

/** An object that is read and not watched, so that the number of watches does not grow with a release. */
export interface Reading {
  resource: Resource;
  address: Address;
}

/** The last known state of some objects. One that is out of date fails a write's precondition, and is read again. */
export class Readings {
  /** By `keyOf`. */
  readonly objects = new Map<string, AnyObject | undefined>();

  constructor(
    private readonly client: Client,
    private readonly readings: Reading[],
    private readonly signal: AbortSignal,
  ) {}

  async read(): Promise<void> {
    const readOne = async ({ resource, address }: Reading): Promise<void> => {
      const object = await this.client.at(resource).get(address, { signal: this.signal });
      this.objects.set(keyOf({ ...address, apiVersion: resource.apiVersion }), object);
    };
    const isOfWorkload = ({ resource, address }: Reading): boolean =>
      isWorkload({ ...address, apiVersion: resource.apiVersion });
    const others = this.readings.filter((reading) => !isOfWorkload(reading));
    await Promise.all([
      this.readWorkloads(this.readings.filter(isOfWorkload)),
      pMap(others, readOne, { concurrency: 16 }),
    ]);
  }

  /** Returns whether the object is one of those that are read. */
  note(object: AnyObject, state: AnyObject | undefined): boolean {
    const key = keyOf(object);
    if (!this.objects.has(key)) return false;
    this.objects.set(key, state);
    return true;
  }

  /** Unlike other kinds, these may be listed by whoever releases them. */
  private async readWorkloads(readings: Reading[]): Promise<void> {
    const addresses = readings.map(({ address }) => address as Address<WorkloadKind>);
    const found = new Map((await readMany(this.client, addresses)).map((workload) => [keyOf(workload), workload]));
    for (const place of addresses.map(keyOf)) this.objects.set(place, found.get(place));
  }
}
