import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism, devNull } from 'node:os';
import { basename, join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

// A test that forgets the test cluster's environment finds no cluster, rather than the user's own.
const env = { KUBECONFIG: devNull, GITHUB_ACTIONS: '' };

// These files have tests for the model next to those for the cluster.
const filesWith = (pattern: RegExp) =>
  readdirSync('test/e2e')
    .map((name) => `test/e2e/${name}`)
    .filter((file) => pattern.test(readFileSync(file, 'utf8')));
const withModelTests = filesWith(/\bmodelTest\b|^ *matrix\(/m);
const withClusterTests = filesWith(
  process.env.MODEL_TESTS === 'on-cluster' ? /./ : /^import \{[^}]*\b(test|matrix)\b/m,
);

const onCluster = {
  env,
  isolate: false,
  globalSetup: 'test/cluster/global-setup.ts',
  setupFiles: 'test/support/unfinished-commands.ts',
  testTimeout: 240_000,
  hookTimeout: 240_000,
};

/** Files that take long for their size. One that began late would leave the machine idle while it ended. */
const LONGEST =
  'outages clusters package binary podinfo-app helm-oracle latency kill-sweep readme economy interference'.split(' ');

/** Starts those first. vitest orders the rest by their last duration, or else by their size. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const sorted = await super.sort(files);
    const isLong = ({ moduleId }: TestSpecification) => LONGEST.includes(basename(moduleId, '.test.ts'));
    return [...sorted.filter(isLong), ...sorted.filter((file) => !isLong(file))];
  }
}

// A few of these tests only wait, hence the spare worker.
const oneAtATime = { maxWorkers: availableParallelism() + 1, maxConcurrency: 1 };
// The disruptive tests come last, and mostly wait. The model needs no cluster, so it uses the processors meanwhile.
const last = { ...oneAtATime, sequence: { groupOrder: 2 } };

export default defineConfig({
  test: {
    // vitest reads this only here, so the projects that want one test at a time set maxConcurrency to 1.
    sequence: { concurrent: true, sequencer: LongestFirst },
    teardownTimeout: 90_000,
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/unit/**/*.test.ts'],
          env,
          isolate: false,
          ...oneAtATime,
          testTimeout: 60_000,
        },
      },
      {
        test: {
          ...onCluster,
          name: 'cluster',
          include: withClusterTests,
          // It has only further cases: other files release podinfo's chart and overlay.
          exclude: process.env.MODEL_TESTS === 'on-cluster' ? [] : ['test/e2e/podinfo.test.ts'],
          setupFiles: ['test/cluster/pacing.ts', onCluster.setupFiles],
          // The most that run at once. pacing.ts holds tests back while the processors are busy.
          maxWorkers: 4,
          maxConcurrency: 6,
          sequence: { groupOrder: 1 },
        },
      },
      {
        // They disturb each other too, so they are all in one file.
        test: { ...onCluster, ...last, name: 'disruptive', include: ['test/disruptive/*.test.ts'] },
      },
      {
        // A test takes over its process's clock, so there is one at a time.
        test: {
          ...last,
          name: 'model',
          // For the example of a plugin, since the model needs no build.
          alias: { 'kube-rollout': join(import.meta.dirname, 'src/plugin.ts') },
          include: ['test/model/**/*.test.ts', ...withModelTests],
          env: { ...env, ON_MODEL: 'true' },
          isolate: false,
          testTimeout: 240_000,
        },
      },
    ],
  },
});
