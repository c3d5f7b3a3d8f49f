import { type Group, groupBy } from '../group-by.js';
import type { Client } from './client.js';
import type { Address, Kind, ObjectOf, Resource } from './kinds.js';
import { addressOf, nameOf } from './objects.js';

/** Beyond this many of a kind in a namespace, one list costs less than asking for each. */
const MOST_SINGLE_READS = 3;

/** Those of the objects that exist. */
export async function readMany<K extends Kind>(client: Client, addresses: Address<K>[]): Promise<ObjectOf<K>[]> {
  const groups = groupBy(addresses, ({ kind, metadata }) => `${kind} ${metadata.namespace}`);
  const read = async (group: Group<Address<K>>): Promise<(ObjectOf<K> | undefined)[]> => {
    const [{ kind, metadata }] = group;
    const names = [...new Set(group.map(nameOf))];
    if (names.length <= MOST_SINGLE_READS)
      return Promise.all(names.map((name) => client.get(addressOf(kind, metadata.namespace, name))));
    const all = await client.list(kind, metadata.namespace);
    return names.map((name) => all.find((each) => nameOf(each) === name));
  };
  return (await Promise.all(groups.map(read))).flat().filter((object) => object !== undefined);
}

/** An object that is read and not watched, so that the number of watches does not grow with a release. */
export interface Reading {
  resource: Resource;
  address: Address;
}
