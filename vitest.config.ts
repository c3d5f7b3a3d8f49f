import { readdirSync, readFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { defineConfig } from 'vitest/config';

// A test that forgets the test cluster's environment finds no cluster, rather than the user's own.
const env = { KUBECONFIG: devNull, GITHUB_ACTIONS: '' };

// These files have tests for the model next to those for the cluster.
const withModelTests = readdirSync('test/e2e')
  .map((name) => `test/e2e/${name}`)
  .filter((file) => /\bmodelTest\b|^matrix\(/m.test(readFileSync(file, 'utf8')));

const onCluster = {
  env,
  globalSetup: 'test/cluster/global-setup.ts',
  setupFiles: 'test/support/unfinished-commands.ts',
  testTimeout: 240_000,
  hookTimeout: 240_000,
};

export default defineConfig({
  test: {
    // vitest reads this only here, so the projects that want one test at a time set maxConcurrency to 1.
    sequence: { concurrent: true },
    teardownTimeout: 90_000,
    projects: [
      {
        test: { name: 'unit', include: ['test/unit/**/*.test.ts'], env, maxConcurrency: 1 },
      },
      {
        // A test takes over its process's clock, so there is one at a time.
        test: {
          name: 'model',
          include: ['test/model/**/*.test.ts', ...withModelTests],
          env,
          maxConcurrency: 1,
          testTimeout: 240_000,
        },
      },
      {
        test: {
          ...onCluster,
          name: 'cluster',
          include: ['test/e2e/**/*.test.ts'],
          // Six tests keep two cores busy. More would finish no sooner, and hold each other's pods up.
          maxWorkers: 2,
          maxConcurrency: 3,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          ...onCluster,
          name: 'disruptive',
          include: ['test/disruptive/**/*.test.ts'],
          // Last and alone, since they restart the API server or fill the machine.
          maxWorkers: 1,
          maxConcurrency: 1,
          sequence: { groupOrder: 2 },
        },
      },
    ],
  },
});
