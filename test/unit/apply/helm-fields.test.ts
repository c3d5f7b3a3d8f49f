import jsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { giveFieldsToHelm } from '../../../src/apply/helm-fields.js';

const entryOf = (manager: string, keys: string[], more = {}) => ({
  ...{ manager, operation: 'Update', ...more },
  fieldsV1: { 'f:data': { '.': {}, ...Object.fromEntries(keys.map((key) => [`f:${key}`, {}])) } },
});

test("the chart's fields become Helm's, and leave only the entries of kubectl", () => {
  const helms = entryOf('helm', ['a', 'b'], { operation: 'Apply' });
  const untouched = [entryOf('controller', ['a']), entryOf('kubectl', ['a'], { subresource: 'scale' })];
  const managedFields = [
    entryOf('helm', ['old']),
    entryOf('kubectl-set', ['a']),
    entryOf('kubectl-edit', ['b', 'c']),
    ...untouched,
  ];
  const object = { kind: 'ConfigMap', metadata: { resourceVersion: '1', managedFields } };

  const [{ operations }] = giveFieldsToHelm(object, helms);
  const written = jsonPatch.applyPatch(object, operations).newDocument;

  expect(written.metadata.managedFields).toEqual([helms, entryOf('kubectl-edit', ['c']), ...untouched]);
  expect(giveFieldsToHelm(written, helms)).toEqual([]);
});
