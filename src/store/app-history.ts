import {
  decodeRelease,
  type HelmRecord,
  helmStatusOf,
  isOfPlainManifests,
  isPendingForRollout,
  ownLabelsOf,
  releaseIdOf,
  revisionSelector,
  versionOf,
} from '../apply/helm-release.js';
import { type RevisionObjects, readChartObjects, readObjects } from '../apply/revision-manifest.js';
import type { Client } from '../kube/client.js';
import type { Draft, Secret } from '../kube/kinds.js';
import { keyOf, nameOf } from '../kube/objects.js';
import { formatSelector } from '../kube/selectors.js';
import type { App } from '../model/app.js';
import { listChoices, Refusal, suggest } from '../refusal.js';

/** One revision. Its record is unpacked, and its manifest parsed, only when they are asked for. */
export class Revision {
  readonly number: number;
  /** In Helm's words, such as `deployed`, `superseded` or `pending-upgrade`. */
  readonly status: string;
  private decoded?: HelmRecord;
  private parsed?: RevisionObjects;

  constructor(private readonly secret: Secret) {
    this.number = versionOf(secret);
    this.status = helmStatusOf(secret);
  }

  get record(): HelmRecord {
    this.decoded ??= decodeRelease(this.secret);
    return this.decoded;
  }

  get objects(): RevisionObjects {
    const { record } = this;
    this.parsed ??= this.isOfChart
      ? { manifests: readChartObjects(record.manifest), notPruned: [] }
      : readObjects(`revision ${this.number}`, record);
    return this.parsed;
  }

  get isOfChart(): boolean {
    return !isOfPlainManifests(this.record);
  }

  /** That of the release that made it, if rollout did. */
  get id(): string | undefined {
    return releaseIdOf(this.secret, this.record);
  }

  get ownLabels(): Record<string, string> {
    return ownLabelsOf(this.secret);
  }

  /** A chart leaves the namespace out, so even a cluster-wide object gets one here. */
  get manifests(): Draft[] {
    return this.objects.manifests.map(({ object }) => {
      const namespace = object.metadata.namespace || this.record.namespace;
      return (this.isOfChart ? { ...object, metadata: { ...object.metadata, namespace } } : object) as Draft;
    });
  }

  /** With those that are not pruned yet. */
  get drafts(): Draft[] {
    return [...this.manifests, ...this.objects.notPruned.map(({ object }) => object as Draft)];
  }
}

/** An app's revisions, whether rollout or Helm made them. That of a release under way is not among them yet. */
export class AppHistory {
  private constructor(
    private readonly client: Client,
    readonly app: App,
    /** The oldest first. */
    readonly revisions: Revision[],
    /** Helm's own, or that of a release under way. */
    readonly hasPending: boolean,
  ) {}

  static async read(client: Client, app: App): Promise<AppHistory> {
    const labelSelector = formatSelector(revisionSelector(app.name));
    const secrets = await client.list('Secret', app.namespace, { labelSelector });
    const revisions = secrets.filter((secret) => !isPendingForRollout(secret)).map((secret) => new Revision(secret));
    return new AppHistory(
      client,
      app,
      revisions.sort((a, b) => a.number - b.number),
      secrets.some((secret) => helmStatusOf(secret).startsWith('pending')),
    );
  }

  /** The number of the newest revision, or 0. */
  get newest(): number {
    return this.revisions.at(-1)?.number ?? 0;
  }

  get deployed(): Revision | undefined {
    return this.revisions.findLast(({ status }) => status === 'deployed');
  }

  /** The revision that the next release starts from. A `helm rollback` that fails leaves none deployed. */
  get base(): Revision | undefined {
    if (this.revisions.at(-1)?.status === 'uninstalled') return undefined;
    return this.deployed ?? this.revisions.findLast(({ status }) => status === 'superseded');
  }

  /** All that the app may have in the cluster. A later revision that Helm failed to deploy may have added some. */
  get listed(): Draft[] {
    const uninstalled = this.revisions.findLast(({ status }) => status === 'uninstalled')?.number ?? 0;
    const first = this.base?.number ?? uninstalled + 1;
    const objects = this.revisions.filter(({ number }) => number >= first).flatMap(({ drafts }) => drafts);
    return [...new Map(objects.map((object) => [keyOf(object), object])).values()];
  }

  /** Looks up the manifest that an object last had, which is where Helm's merge starts from. */
  previousManifests(): (object: Draft) => Draft | undefined {
    const all = [...(this.base?.drafts ?? []), ...this.listed];
    return (object) =>
      all.find((each) => {
        const namespace = object.metadata.namespace && each.metadata.namespace;
        return (
          nameOf(each) === nameOf(object) &&
          keyOf({ ...each, metadata: { ...each.metadata, namespace } }) === keyOf(object)
        );
      });
  }

  async requireBase(): Promise<Revision> {
    if (this.base) return this.base;
    const { name, namespace } = this.app;
    const known = (await listApps(this.client, namespace)).map((each) => each.name);
    const problem = known.includes(name) ? `App "${name}" has no deployed revision` : `There is no app "${name}"`;
    const remedy = known.includes(name) ? 'Release it with -f, -k or --chart.' : suggest(name, known);
    throw new Refusal('AppNotFound', `${problem} in namespace "${namespace}". ${remedy}`);
  }

  numbered(number: number): Revision {
    const found = this.revisions.find((each) => each.number === number);
    if (found) return found;
    const choices = listChoices(this.revisions.map((each) => String(each.number)));
    throw new Refusal('RevisionNotFound', `App "${this.app.name}" has no revision ${number}. ${choices}`);
  }
}

export interface ListedApp extends App {
  /** Its newest, with Helm's word for it. */
  revision: number;
  status: string;
}

/** Helm's releases are among them. */
export async function listApps(client: Client, namespace: string): Promise<ListedApp[]> {
  const secrets = await client.list('Secret', namespace, { labelSelector: 'owner=helm,status!=superseded' });
  const apps = secrets
    .sort((a, b) => versionOf(a) - versionOf(b))
    .map((secret) => ({
      name: secret.metadata.labels?.name ?? '',
      namespace,
      revision: versionOf(secret),
      status: helmStatusOf(secret),
    }));
  return [...new Map(apps.map((app) => [app.name, app])).values()].sort((a, b) => a.name.localeCompare(b.name));
}
