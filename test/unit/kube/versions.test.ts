import { expect, test } from 'vitest';
import { versionWarning } from '../../../src/kube/versions.js';

test.for([
  ['v1.28.15', true],
  ['v1.29.0-eks-5e0fdde', false],
  ['v1.34.3+k3s1', false],
  ['v1.35.0-gke.1', true],
  [undefined, false],
])('a server of version %s is warned of: %s', async ([gitVersion, isWarnedOf]) => {
  const warning = await versionWarning({ call: async () => ({ gitVersion }) });
  expect(warning?.includes('tested on 1.29 to 1.34') ?? false).toBe(isWarnedOf);
});
