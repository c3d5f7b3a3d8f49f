// Releases charts/demo on the test cluster under live traffic, and counts what the clients saw.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectCluster, startCluster } from '../cluster/index.js';
import { run } from '../cluster/run.js';
import { startCommand } from '../support/command.js';

const SCENES = [
  { title: 'Start a 20% canary', line: 'canary web --image lab/web:v2 --weight 20' },
  { title: 'Watch it serve', line: 'status web', lingerMs: 5000 },
  { title: 'Promote it', line: 'promote web' },
  { title: 'Blue/green cutover', line: 'blue-green web --image lab/web:v3 --hold 5s' },
  {
    title: 'The chart itself, with its hook and its test',
    line: 'blue-green --app web --chart charts/demo --set image.tag=v2,migration=true --check-helm-test --hold 0',
  },
  { title: 'A tag that does not exist', line: 'rolling web --image lab/web:typo', expectedCode: 1 },
];

console.log('Starting the test cluster');
const { handle, stop } = await startCluster();
const cluster = connectCluster(handle);
const namespace = `demo-${randomUUID().slice(0, 5)}`;
const results = {};

async function play({ title, line, expectedCode = 0, lingerMs = 2000 }) {
  console.log(`\n== ${title}\n$ rollout ${line}`);
  const traffic = await cluster.startTraffic({ namespace, service: 'web' });
  const command = startCommand([...line.split(' '), '-n', namespace], cluster.env);
  command.child.stdout.pipe(process.stdout);
  command.child.stderr.pipe(process.stdout);
  const { code } = await command.ended;
  // Pods that were told to stop are still stopping, and what that costs counts too.
  await sleep(lingerMs);
  const { sent, failed, versions } = await traffic.stop();
  const answers = Object.entries(versions).map(
    ([version, { count }]) => `${version}: ${count} (${Math.round((100 * count) / sent)}%)`,
  );
  console.log(`exit ${code}; ${sent} requests, ${failed} failed; ${answers.join(', ')}`);
  results[title] = { exit: code, requests: sent, failed, answers: answers.join(', ') };
  if (code !== expectedCode || failed > 0) process.exitCode = 1;
}

try {
  console.log('Installing charts/demo: 10 pods of lab/web:v1, with no preStop hook');
  await run(['helm', 'install', 'web', 'charts/demo', '-n', namespace, '--create-namespace'], cluster.env);
  await run(['kubectl', '-n', namespace, 'rollout', 'status', 'deployment/web', '--timeout=3m'], cluster.env);
  for (const scene of SCENES) await play(scene);
  console.log(`\n$ helm history web\n${await run(['helm', 'history', 'web', '-n', namespace], cluster.env)}\n`);
  console.table(results);
} finally {
  await run(['kubectl', 'delete', 'namespace', namespace, '--wait=false', '--ignore-not-found'], cluster.env);
  await stop();
}
