// Runs rollout and its peers in turn on the test cluster. The table goes to stderr, and the JSON to stdout.
import { cpus, totalmem } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { connectCluster, startCluster } from '../test/cluster/index.js';
import { type Summary, summarize } from './figure.js';
import { Stage } from './stage.js';
import { tableOf } from './table.js';
import { deploymentsWithoutPods, manyDeployments, oneOfTwelve } from './works/applications.js';
import { chartRelease } from './works/charts.js';
import { crash, missingTag, peersOnMissingTag, silentWatch } from './works/failures.js';
import { guardedCrash, guardInChurn } from './works/guard.js';
import { falseAlarms } from './works/judge.js';
import { largeManifests } from './works/large-input.js';
import { goodRelease } from './works/releases.js';
import { apiRequests } from './works/requests.js';
import { crowdedNamespace, manyPods } from './works/scale.js';
import { startUp } from './works/start-up.js';
import { lostRequests, switchBack } from './works/traffic.js';

// Those that leave the API server with much to forget come last.
const WORKS = {
  'start-up': startUp,
  'missing-tag': missingTag,
  'silent-watch': silentWatch,
  crash,
  good: goodRelease,
  'one-of-twelve': oneOfTwelve,
  chart: chartRelease,
  'switch-back': switchBack,
  'guard-crash': guardedCrash,
  'guard-churn': guardInChurn,
  'lost-requests': lostRequests,
  'false-alarms': falseAlarms,
  'api-requests': apiRequests,
  'many-deployments': manyDeployments,
  'no-pods': deploymentsWithoutPods,
  'large-input': largeManifests,
  'many-pods': manyPods,
  crowded: crowdedNamespace,
};

function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

const program = new Command('npm run bench --')
  .option('--runs <n>', 'how often each contestant runs', wholeNumber, 5)
  .option('--slow', 'also wait, once, for kubectl and Helm to give up on a missing tag: ten minutes');
program.addArgument(program.createArgument('[work...]', 'what to measure (default: all)').choices(Object.keys(WORKS)));
const { runs, slow } = program.parse().opts();
const works = Object.entries(WORKS).filter(([name]) => program.args.length === 0 || program.args.includes(name));
if (slow) works.push(['peers-on-missing-tag', peersOnMissingTag]);

const { handle, stop } = await startCluster();
const cluster = connectCluster(handle);
// With it, Node reads all certificates as it starts, which makes `node -e 0` an easy peer.
delete cluster.env.NODE_EXTRA_CA_CERTS;
const figures: Summary[] = [];

async function perform(name: string, work: typeof startUp): Promise<void> {
  const stages: Stage[] = [];
  const newStage = () => stages[stages.push(new Stage(cluster)) - 1].open();
  console.error(`Measuring ${name}`);
  try {
    const found = (await work({ cluster, runs, newStage })).map(summarize);
    figures.push(...found);
    if (works.length > 1) console.error(`${tableOf(found)}\n`);
  } catch (error) {
    console.error(`${name} could not be measured: ${error.message}`);
    process.exitCode = 1;
  } finally {
    await Promise.all(stages.map((stage) => stage.close()));
  }
}

try {
  const machine = {
    cluster: handle.provider,
    kubernetes: (await cluster.api('GET', '/version')).gitVersion,
    node: process.version,
    cpu: cpus()[0]?.model,
    cores: cpus().length,
    memoryGB: Math.round(totalmem() / 1e9),
  };
  for (const [name, work] of works) await perform(name, work);
  console.error(`\nMedians, with the least and the most of ${runs} runs:\n\n${tableOf(figures)}\n`);
  console.log(JSON.stringify({ machine, runs, figures }));
} finally {
  await stop();
}
