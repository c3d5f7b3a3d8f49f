import type { V1APIGroupList, V1APIResourceList } from '@kubernetes/client-node';
import pMap from 'p-map';
import { apiPath, type Client } from './client.js';
import { ignoring } from './errors.js';
import type { Resource } from './kinds.js';
import { groupOf } from './objects.js';

const SEARCH_MS = 10_000;

/** What kinds the cluster serves, and where. Each API version is asked about once. */
export class Discovery {
  private readonly answers = new Map<string, Promise<Map<string, Resource>>>();

  constructor(private readonly client: Client) {}

  /** By kind. Empty if the version is not served. */
  kindsOf(apiVersion: string): Promise<Map<string, Resource>> {
    const answer = this.answers.get(apiVersion) ?? this.ask(apiVersion);
    this.answers.set(apiVersion, answer);
    return answer;
  }

  /** The API versions that serve a kind of this name: in its own group, or else in any that answers in time. */
  async versionsOf(kind: string, group: string): Promise<string[]> {
    const { groups } = await this.client.call<V1APIGroupList>({ path: '/apis' });
    const all = ['v1', ...groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => groupVersion))];
    const serving = async (versions: string[]): Promise<string[]> => {
      const signal = AbortSignal.timeout(SEARCH_MS);
      const kinds = await pMap(versions, (apiVersion) => this.ask(apiVersion, signal).catch(() => undefined));
      return versions.filter((_, index) => kinds[index]?.has(kind));
    };
    const own = await serving(all.filter((apiVersion) => groupOf(apiVersion) === group));
    return own.length > 0 ? own : serving(all);
  }

  private async ask(apiVersion: string, signal?: AbortSignal): Promise<Map<string, Resource>> {
    if (!/^([a-z\d][a-z\d.-]*\/)?[a-z\d-]+$/.test(apiVersion)) return new Map();
    const answer = await this.client
      .call<Partial<V1APIResourceList>>({ path: apiPath(apiVersion), signal })
      .catch(ignoring(404));
    const listed = answer?.resources?.filter(({ name }) => !name.includes('/')) ?? [];
    return new Map(
      listed.map(({ kind, name, namespaced }) => [kind, { apiVersion, plural: name, isClusterWide: !namespaced }]),
    );
  }
}
