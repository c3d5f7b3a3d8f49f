import { type Group, groupBy } from '../group-by.js';
import type { Client } from './client.js';
import { type Address, type Kind, nameOf, type Objects } from './objects.js';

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
