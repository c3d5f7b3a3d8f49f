import fc from 'fast-check';
import { expect, test } from 'vitest';
import { derivedName } from '../../../src/kube/marks.js';
import { check } from '../seeded.js';

test('a name that just fits is not cut', () => {
  expect(derivedName('a'.repeat(55), 'preview', 63)).toBe(`${'a'.repeat(55)}-preview`);
});

test('a long name is cut to a valid one, which still differs from that of a name with another ending', () => {
  check(
    fc.property(fc.stringMatching(/^([a-z]{2,3}[.-]){15,30}$/), (stem) => {
      const name = derivedName(`${stem}a`, 'preview', 63);
      expect(name.length).toBeLessThanOrEqual(63);
      expect(name).toMatch(/^([a-z\d]+[.-])+preview$/);
      expect(name).not.toBe(derivedName(`${stem}b`, 'preview', 63));
    }),
  );
});
