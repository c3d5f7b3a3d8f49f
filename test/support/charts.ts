import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run } from '../cluster/run.js';
import { cluster } from './app.js';

/** A chart with a subchart, a definition, a kept object, and whatever hooks its values ask for. */
export const SHOP_CHART = fileURLToPath(new URL('../fixtures/charts/shop', import.meta.url));

export async function scratchFolder(onTestFinished) {
  const folder = await mkdtemp(join(tmpdir(), 'rollout-chart-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

const asFlags = (values: object) =>
  Object.entries(values).map(([key, value]) => `--set-json=${key}=${JSON.stringify(value)}`);
const wordsOf = (line: string) => line.split(' ').filter(Boolean);

/** A user of Helm 3 or 4, whose release is `shop`. */
export function helmUser(app, major: 3 | 4, chart = SHOP_CHART) {
  const env = major === 3 ? { PATH: [cluster.helm3Directory, cluster.env.PATH].join(delimiter) } : {};
  const helm = (line: string, ...more: string[]) =>
    run(['helm', ...wordsOf(line), ...more, '-n', app.namespace], { ...cluster.env, ...env });
  const argsFor = (line: string, values: object) => [
    ...wordsOf(line),
    '--app',
    'shop',
    '--chart',
    chart,
    ...asFlags(values),
  ];
  app.addsMessages = false;
  return {
    env,
    helm,
    upgrade: (values = {}, flags = '') => helm(`upgrade --install shop ${flags}`, chart, ...asFlags(values)),
    /** `rollout LINE --app shop --chart …` with these values. */
    release: (line: string, values = {}, code = 0, more = {}) =>
      app.rollout(argsFor(line, values), code, { ...env, ...more }),
    start: (line: string, values = {}) => app.start(argsFor(line, values), env),
    /** Such as `['1 superseded', '2 deployed']`. */
    history: async () =>
      JSON.parse(await helm('history shop -o json')).map(({ revision, status }) => `${revision} ${status}`),
  };
}

/** The creations and deletions of these objects, in order, whoever but a controller made them. Helm 4 creates by a patch. */
export async function comingsAndGoings(app, names: string[]) {
  await app.requests();
  return (await cluster.auditLog(app.namespace)).flatMap(({ verb, requestURI, objectRef, responseStatus }) => {
    if (!names.includes(objectRef.name) || requestURI.includes('dryRun')) return [];
    if (responseStatus?.code === 201) return `create ${objectRef.name}`;
    return verb === 'delete' && responseStatus?.code === 200 ? `delete ${objectRef.name}` : [];
  });
}
