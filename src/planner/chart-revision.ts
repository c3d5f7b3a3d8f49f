/** What a chart's revision has beyond one of plain manifests. */
import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { markForHelm } from '../apply/helm.js';
import { giveFieldsToHelm, helmEntryFor } from '../apply/helm-fields.js';
import type { HelmRecord } from '../apply/helm-release.js';
import { withoutServerFields } from '../apply/last-applied.js';
import type { Client } from '../kube/client.js';
import { addressOf } from '../kube/objects.js';
import type { ChartSpec } from '../reconcilers/app/revision.js';
import type { AppHistory } from '../store/app-history.js';
import type { AppChange, ChartRevision } from './change.js';
import { secretsOf } from './chart.js';
import { eventsOf } from './chart-hooks.js';
import { AT_ONCE, type DesiredObject, editsOf } from './desired-object.js';

/** Whether the revision would be the deployed one over again. */
export function isDeployedAs({ record }: ChartRevision, deployed: HelmRecord): boolean {
  const contentOf = ({ manifest, hooks, config, chart, apply_method }: HelmRecord): unknown => [
    ...[manifest, hooks.map((hook) => hook.manifest), config ?? {}],
    ...[chart.metadata, apply_method ?? 'csa'],
  ];
  return isDeepStrictEqual(contentOf(record), contentOf(deployed));
}

export async function chartSpecOf(
  client: Client,
  app: AppChange,
  chart: ChartRevision,
  history: AppHistory,
  desiredObjects: DesiredObject[],
): Promise<ChartSpec> {
  const { manifest: _, hooks: __, ...record } = chart.record;
  const fieldsOf = async (desired: DesiredObject): Promise<ChartSpec['fields']> => {
    const { resource, live, source, heir } = desired;
    if (!source || !heir) return [];
    const applied = withoutServerFields(source);
    markForHelm(applied, app);
    const entry = await helmEntryFor(client.at(resource), applied, heir);
    const isSo = entry && live && editsOf(desired).length === 0 && giveFieldsToHelm(live, entry).length === 0;
    const address = {
      ...addressOf(source.kind, source.metadata.namespace, source.metadata.name),
      apiVersion: resource.apiVersion,
    };
    return entry && !isSo ? [{ resource, address, entry }] : [];
  };
  return {
    record,
    occasion: chart.occasion,
    events: eventsOf(app, chart),
    labels:
      (chart.occasion === 'rollback' && app.from ? history.numbered(app.from) : history.revisions.at(-1))?.ownLabels ??
      {},
    secrets: secretsOf([chart.record, history.base?.record]),
    fields: (await pMap(desiredObjects, fieldsOf, AT_ONCE)).flat(),
  };
}

/** In Helm's words, which scripts look for. */
export function descriptionOf({ occasion }: ChartRevision, { from }: AppChange): string {
  return { install: 'Install complete', upgrade: 'Upgrade complete', rollback: `Rollback to ${from}` }[occasion];
}
