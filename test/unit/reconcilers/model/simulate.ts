import { settings as settingsSchema } from '../../../../src/model/settings.js';
import { fitPlan } from '../../../../src/planner/plan.js';
import { Refusal } from '../../../../src/refusal.js';
import { planOf } from '../../strategies/plan-of.js';
import { installApp, isDenied, subjectFor } from './app.js';
import { Chance } from './chance.js';
import { Cluster } from './cluster.js';
import { Driver } from './driver.js';
import {
  checkNoTrace,
  checkVersion,
  usersObjects,
  watchCapacity,
  watchDrains,
  watchGateway,
  watchSelectors,
  watchSurge,
  watchTestedPods,
  watchUnreadyPods,
} from './promises.js';
import { describeChange } from './trace.js';

const settings = settingsSchema.parse({ drain: '2s', settle: '1s', timeout: '20s' });
const LONGEST_RUN_MS = 600_000;

/** Runs one release on the model, and returns the promises it broke with a trace. A refused one returns nothing. */
export async function simulate(scenario) {
  const cluster = new Cluster(new Chance(scenario.seed));
  const { api } = cluster;
  installApp(cluster, scenario);
  const asked = planOf(scenario.strategy, scenario.options);
  const spec = await subjectFor(api, asked, scenario).catch((error) => {
    if (!(error instanceof Refusal)) throw error;
  });
  if (!spec) return undefined;
  const plan = fitPlan(asked, [{ entry: { kind: 'Deployment' }, spec }]);

  const trace = [];
  const faults = {};
  const log = (line) => line && trace.push(`${api.now} ${line}`);
  const broken = (promise, how) => {
    if (!faults[promise]) log(`BROKEN ${promise}: ${how}`);
    faults[promise] ??= how;
  };
  const before = usersObjects(api);
  const driver = new Driver(cluster, plan, spec, settings, scenario, log);
  api.listeners.push((earlier, later) => log(describeChange(earlier, later)));
  api.listeners.push((earlier, later) => {
    if (isDenied(scenario.denies, earlier, later))
      broken('policy', `${later.metadata.name} got a write that is denied`);
  });
  if (spec.resizesApart && scenario.tag === 'good') watchUnreadyPods(api, driver, scenario, broken);
  watchCapacity(api, driver, scenario, broken);
  watchTestedPods(api, driver, scenario, broken);
  if (spec.routing && spec.candidate) watchGateway(api, scenario, settings.drain, broken);
  else if (!spec.addOnly && scenario.strategy !== 'blue-green') watchSurge(api, driver, scenario, broken);
  if (spec.candidate) watchSelectors(api, scenario, broken);
  if (spec.candidate) watchDrains(api, scenario, settings.drain, broken);

  let { replicas } = scenario;
  while (!driver.outcome && api.now < LONGEST_RUN_MS) {
    if (scenario.autoscaled && replicas === scenario.replicas && driver.moves >= scenario.scaleUpAt) {
      replicas += 2;
      api.update(spec.before, ({ spec }) => Object.assign(spec, { replicas }));
    }
    cluster.tick();
  }
  const { outcome, failure } = driver;
  const stillBroken = driver.memory.saved.stillBroken;
  if (!possibleOutcomes(scenario).includes(outcome) || stillBroken)
    broken('ending', `${outcome}: ${(stillBroken ?? failure)?.message}`);
  else {
    checkNoTrace(api, before, broken);
    // Pods that an autoscaler has just asked for may still be missing.
    if (replicas === scenario.replicas) checkVersion(api, outcome, scenario, replicas, broken);
    cluster.settle();
    checkNoTrace(api, before, broken);
    checkVersion(api, outcome, scenario, replicas, broken);
  }
  return { outcome, faults, trace };
}

function possibleOutcomes({ tag, abortAt }) {
  const byVersion = { good: ['succeeded'], 'dies-later': ['succeeded', 'failed'] }[tag] ?? ['failed'];
  return abortAt === undefined ? byVersion : [...byVersion, 'aborted'];
}
