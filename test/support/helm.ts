import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../cluster/run.js';
import { cluster } from './app.js';

/** Installs or upgrades the Helm release `shop`, from a chart of just these objects that is written to the folder. */
export async function helmUpgrade(app, items, folder, ...flags) {
  await writeChart(items, folder);
  await run(['helm', 'upgrade', '--install', 'shop', folder, '-n', app.namespace, ...flags], cluster.env);
}

export async function writeChart(items, folder) {
  await mkdir(join(folder, 'templates'), { recursive: true });
  await writeFile(join(folder, 'Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
  await writeFile(join(folder, 'templates/all.yaml'), items.map((item) => JSON.stringify(item)).join('\n---\n'));
}
