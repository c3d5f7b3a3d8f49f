/** From a chart to the record of its next revision, and to its manifests. */
import { createHash } from 'node:crypto';
import stringify from 'safe-stable-stringify';
import { type HelmRecord, parseRecord, revisionSelector } from '../apply/helm-release.js';
import { typeOf } from '../apply/order.js';
import { readChartObjects } from '../apply/revision-manifest.js';
import type { Session } from '../engine/session.js';
import type { Draft } from '../kube/kinds.js';
import { formatSelector } from '../kube/selectors.js';
import type { Chart } from '../manifests/charts/chart.js';
import { checkDriver, type Rendering, renderUpgrade, renderWithDefinitions } from '../manifests/charts/helm.js';
import { secretsAmong } from '../manifests/charts/secrets.js';
import type { Manifest } from '../manifests/manifest.js';
import { Refusal } from '../refusal.js';
import type { AppHistory } from '../store/app-history.js';
import type { ChartRevision } from './change.js';
import { CRD } from './locate.js';

/** Renders it once. All that follows, up to a promotion days later, goes by what Helm has printed here. */
export async function renderChart(session: Session, chart: Chart, history: AppHistory): Promise<ChartRevision> {
  const { app, base, revisions } = history;
  const { kubeconfig, context, signal, redactor } = session;
  checkDriver();
  if (revisions.length === 0) await checkNotInConfigMaps(session, history);
  const rendering: Rendering = { ...app, chart, kubeconfig, context, signal, history: historyFor(chart, history) };
  const hideValues = (error: unknown): never => {
    redactor.learn(secretsAmong([chart.given, base?.record.config], history.listed));
    throw error;
  };
  const { output, warnings } = await renderUpgrade(rendering).catch(hideValues);
  const record = parseRecord(output);
  const occasion = record.info.status === 'pending-install' ? 'install' : 'upgrade';
  const definitions =
    occasion === 'install' && !chart.skipCrds ? await definitionsOf(rendering, record).catch(hideValues) : [];
  const namespace = {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: app.namespace, labels: { name: app.namespace } },
  };
  // A file's time differs from one checkout to the next.
  const inputs = stringify([record.chart, record.config, chart.subcharts], (key, value) =>
    /^(schema)?modtime$|^generated$/.test(key) ? undefined : value,
  );
  return {
    ...{ record, occasion, after: history.newest, mayTakeOwnership: chart.takeOwnership },
    prerequisites: [
      ...(chart.createNamespace ? [{ object: namespace, place: (): string => '--create-namespace' }] : []),
      ...definitions,
    ],
    digest: createHash('sha256').update(String(inputs)).digest('base64'),
    warnings: warnings.split('\n').filter((line) => line && !/contains CRDs\. Rendering may/.test(line)),
  };
}

/**
 * Helm renders nothing beside a pending revision, nor a first install whose definitions are yet to be created, nor one
 * that takes objects over. Then it gets a copy of the history, in which a stuck revision has failed.
 */
function historyFor({ takeOwnership }: Chart, { base, revisions, hasPending }: AppHistory): HelmRecord[] | undefined {
  if (base && !hasPending && !takeOwnership) return undefined;
  return revisions
    .filter((each) => each === base || each === revisions.at(-1))
    .map(({ record, status }) => ({
      ...record,
      info: { ...record.info, status: status.replace(/^pending.*/, 'failed') },
    }));
}

async function definitionsOf(rendering: Rendering, { manifest, hooks }: HelmRecord): Promise<Manifest[]> {
  const definitionsIn = (text: string): Manifest[] =>
    readChartObjects(text).filter(({ object }) => typeOf(object) === CRD);
  const templated = [manifest, ...hooks.map((hook) => hook.manifest)].flatMap(definitionsIn);
  const all = definitionsIn((await renderWithDefinitions(rendering)).output);
  // Subcharts may bring the same one, and Helm creates the first.
  return all.filter(({ object }, at) =>
    [...templated, ...all.slice(0, at)].every((each) => each.object.metadata.name !== object.metadata.name),
  );
}

async function checkNotInConfigMaps({ client }: Session, { app }: AppHistory): Promise<void> {
  const labelSelector = formatSelector(revisionSelector(app.name));
  if ((await client.list('ConfigMap', app.namespace, { labelSelector, limit: '1' })).length === 0) return;
  const message = `Helm keeps the revisions of "${app.name}" in ConfigMaps, and rollout works only with its Secrets.`;
  throw new Refusal('HelmDriver', message);
}

/** What must stay out of the output while this revision, or the one before it, is released. */
export function secretsOf(records: (HelmRecord | undefined)[]): string[] {
  const known = records.filter((record) => record !== undefined);
  const texts = known.flatMap(({ manifest, hooks }) => [manifest, ...hooks.map((hook) => hook.manifest)]);
  const objects = texts.flatMap((text) => readChartObjects(text)).map(({ object }) => object as Draft);
  return secretsAmong(
    known.map(({ config }) => config),
    objects,
  );
}
