import pMap from 'p-map';
import type { Client } from './client.js';
import { type Address, type AnyObject, isWorkload, keyOf, type Resource, type WorkloadKind } from './objects.js';
import { readMany } from './read-many.js';

/** An object that is read and not watched, so that the number of watches does not grow with a release. */
export interface Reading {
  resource: Resource;
  address: Address;
}

export function identityOf(apiVersion: string, address: Address): string {
  return keyOf({ ...address, apiVersion });
}

/** The last known state of some objects. One that is out of date fails a write's precondition, and is read again. */
export class Readings {
  /** By identity. */
  readonly objects = new Map<string, AnyObject | undefined>();

  constructor(
    private readonly client: Client,
    private readonly readings: Reading[],
    private readonly signal: AbortSignal,
  ) {}

  async read(): Promise<void> {
    const readOne = async ({ resource, address }: Reading): Promise<void> => {
      const object = await this.client.at(resource).get(address, { signal: this.signal });
      this.objects.set(identityOf(resource.apiVersion, address), object);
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
    const identity = identityOf(object.apiVersion ?? '', object);
    if (!this.objects.has(identity)) return false;
    this.objects.set(identity, state);
    return true;
  }

  /** Unlike other kinds, these may be listed by whoever releases them. */
  private async readWorkloads(readings: Reading[]): Promise<void> {
    const addresses = readings.map(({ address }) => address as Address<WorkloadKind>);
    const found = new Map((await readMany(this.client, addresses)).map((workload) => [keyOf(workload), workload]));
    for (const place of addresses.map(keyOf)) this.objects.set(place, found.get(place));
  }
}
