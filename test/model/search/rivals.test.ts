import { expect, test } from 'vitest';
import { Chance } from '../chance.js';
import { checkEnding } from './endings.js';
import { plain, SEED } from './scenarios.js';
import { expectPromisesKept, isLock } from './trial.js';

const RUNS = Number(process.env.RUNS ?? 6);
const OPTIONS = { timeout: 120_000 + 5000 * RUNS };
const RELEASES = [
  plain('deployment', 'canary', { steps: 50, interval: '5s' }),
  plain('statefulSet', 'rolling'),
  plain('pair', 'blue-green', { hold: '5s' }),
  plain('application', 'rolling'),
];

function* draws() {
  for (let run = 0; run < RUNS; run++) {
    const seed = `${SEED} ${run}`;
    yield [{ ...RELEASES[run % RELEASES.length], seed }, new Chance(seed)];
  }
}

/** Starts a command, and adds it to `writers` for each change that it makes to anything but locks. */
function startWriter({ cluster, app }, args, writers) {
  const command = cluster.start(args, {}, app.input);
  command.network.listeners.add((request, status) => {
    if (request.isWrite && status < 300 && !isLock(request)) writers.push(command);
  });
  return command;
}

test('of three runs of one release that start together, one does all the writing', OPTIONS, async () => {
  for (const [scenario, chance] of draws()) {
    await expectPromisesKept(scenario, async (trial) => {
      const queues = chance.happens(0.5);
      const [commands, writers] = [[], []];
      while (commands.length < 3) {
        commands.push(startWriter(trial, [...trial.release, '--wait-for-lock', queues ? '5m' : '0'], writers));
        await trial.cluster.sleep(chance.oneOf(1, 10, 100));
      }
      const endings = await Promise.all(commands.map(({ ended }) => ended));
      expect(new Set(writers).size).toBe(1);
      const [winner] = endings.splice(commands.indexOf(writers[0]), 1);
      for (const { json } of endings) expect(json.reason).toMatch(queues ? /^Already/ : /^(Locked|Already)/);
      checkEnding(trial, winner);
    });
  }
});

test('a run that was cut off while another aborted its release writes nothing when it is back', OPTIONS, async () => {
  for (const [scenario, chance] of draws()) {
    await expectPromisesKept(scenario, async (trial) => {
      const { cluster, app, record } = trial;
      const writers = [];
      const first = startWriter(trial, [...trial.release, '--timeout', '5m'], writers);
      const lastWrite = chance.between(3, 12);
      const partition = () => writers.length >= lastWrite && 'refused';
      first.network.faults.add(partition);
      await cluster.time.until(partition);
      first.network.resetConnections();

      trial.wasAborted = true;
      const second = startWriter(trial, ['abort', app.target], writers);
      await cluster.time.until(() => record.hasTurnedBack);
      await cluster.sleep(chance.oneOf(1, 1000, 20_000));
      first.network.faults.delete(partition);
      expect((await first.ended).code).toBe(4);
      checkEnding(trial, await second.ended);
      expect(writers.lastIndexOf(first)).toBeLessThan(writers.indexOf(second));
    });
  }
});

const PAUSED = [
  plain('deployment', 'canary', { weight: 50 }),
  plain('statefulSet', 'canary', { weight: 50 }),
  plain('pair', 'blue-green', { switch: false, hold: '1s' }),
  plain('application', 'canary', { weight: 50 }),
];

test('two aborts, a promote and a watcher at once give one writer at a time, and one outcome', OPTIONS, async () => {
  for (let run = 0; run < 2 * RUNS; run++) {
    const seed = `${SEED} ${run}`;
    const chance = new Chance(seed);
    await expectPromisesKept({ ...PAUSED[run % PAUSED.length], seed }, async (trial) => {
      const { cluster, app, record } = trial;
      await cluster.start(trial.release, {}, app.input).ended;
      const [commands, writers] = [[], []];
      const start = (verb) => {
        const command = cluster.start([verb, app.target, '--id', record.state.id]);
        // Whoever has no lock writes only notes on the record.
        command.network.listeners.add((request, status) => {
          if (request.isWrite && status < 300 && !request.name.startsWith('rollout-')) writers.push(command);
        });
        return command;
      };
      const watcher = start('watch');
      await cluster.sleep(chance.oneOf(1, 100, 3000));
      Object.assign(trial, { wasAborted: true, wasPromoted: true });
      const verbs = chance.oneOf(
        ['promote', 'abort', 'abort'],
        ['abort', 'promote', 'abort'],
        ['abort', 'abort', 'promote'],
      );
      for (const verb of verbs) {
        commands.push(start(verb));
        await cluster.sleep(chance.oneOf(1, 10, 100, 4000));
      }

      const [watched, ...endings] = await Promise.all([watcher, ...commands].map(({ ended }) => ended));
      const [promoted] = endings.splice(verbs.indexOf('promote'), 1);
      expect(new Set(writers).size).toBe(1);
      expect(record.isUnderWay).toBe(false);
      trial.outcome = record.hasSucceeded ? 'succeeded' : 'aborted';
      expect([watched.code, watched.json.outcome]).toEqual([record.hasSucceeded ? 0 : 1, trial.outcome]);
      expect(promoted.code === 0).toBe(record.hasSucceeded);
      for (const { code, json } of endings) {
        expect(code).toBe(0);
        if (record.hasSucceeded) expect(json.message).toContain('its version stays live');
      }
    });
  }
});
