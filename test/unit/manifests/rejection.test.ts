import { expect, test } from 'vitest';
import { explainRejection } from '../../../src/manifests/rejection.js';
import { configMap, manifestOf, WEB } from './reading.js';

// The wordings are those of Kubernetes 1.34.
const UNREADABLE = 'Deployment in version "v1" cannot be handled as a Deployment: ';
const INVALID = 'Deployment.apps "web" is invalid: ';
const APP = 'spec.template.spec.containers[0]';

const echoing = (object, cause) =>
  ` "" is invalid: patch: Invalid value: ${JSON.stringify(JSON.stringify(object))}: ${cause}`;
const unmarshal = (found, field, type) =>
  `${UNREADABLE}json: cannot unmarshal ${found} into Go struct field Container.spec.template.spec.containers.${field} of type ${type}`;

test.each([
  [
    'imagee: a',
    `${UNREADABLE}strict decoding error: unknown field "${APP}.imagee", unknown field "spec.replica"`,
    [`19 unknown field "${APP}.imagee"`, '7 unknown field "spec.replica"'],
  ],
  [
    'a.b: c',
    echoing({ note: 'x": unknown field "y"' }, `strict decoding error: unknown field "${APP}.a.b"`),
    [`19 unknown field "${APP}.a.b"`],
  ],
  [
    'env:\n- {name: A, value: a}\n- {name: B, value: 80}',
    unmarshal('number', 'env.value', 'string'),
    [`21 ${APP}.env[1].value must be text, not a number; put it in quotes`],
  ],
  [
    'env:\n  name: A',
    unmarshal('object', 'env', '[]v1.EnvVar'),
    [`19 ${APP}.env must be a list, not a map; start each item with "- "`],
  ],
  [
    'args:\n- a\n- yes',
    unmarshal('bool', 'args', 'string'),
    [`21 ${APP}.args[1] must be text, not true or false; put it in quotes`],
  ],
  [
    'ports:\n- containerPort: "80"',
    unmarshal('string', 'ports.containerPort', 'int32'),
    [`20 ${APP}.ports[0].containerPort must be a whole number, not text; leave out the quotes`],
  ],
  [
    'resources:\n  limits:\n    cpu: 1m\n    memory: 1GB',
    `${UNREADABLE}quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'`,
    [`22 ${APP}.resources.limits.memory must be a quantity, such as 250m, 2 or 512Mi`],
  ],
  [
    'resources:\n  limits:\n    a.b/c: 0.5',
    `${INVALID}[${APP}.resources.limits[a.b/c]: Invalid value: "500m": must be an integer, ${APP}.ports[0].protocol: Unsupported value: "tcp": supported values: "TCP", "UDP"]`,
    [
      `21 ${APP}.resources.limits[a.b/c]: Invalid value: "500m": must be an integer`,
      `17 ${APP}.ports[0].protocol: Unsupported value: "tcp": supported values: "TCP", "UDP"`,
    ],
  ],
  [
    '',
    `${INVALID}[spec.template.metadata.labels: Invalid value: {"app":"web"}: \`selector\` does not match template \`labels\`, spec.selector: Invalid value: v1.LabelSelector{MatchLabels:map[string]string{"app":"a: b"}}: field is immutable]`,
    [
      '13 spec.template.metadata.labels: Invalid value: `selector` does not match template `labels`; give the template every label that spec.selector asks for',
      '8 spec.selector: Invalid value: field is immutable; keep the selector that the cluster has, release under a new name, or delete the Deployment and create it again',
    ],
  ],
  [
    '',
    'admission webhook "a" denied the request:\n\nno owner',
    ['1 admission webhook "a" denied the request: no owner'],
  ],
])('a container with %j, and the answer %j', async (fields, message, lines) => {
  const manifest = await manifestOf(WEB + fields.replace(/^/gm, ' '.repeat(10)));
  expect(explainRejection(manifest, message)).toEqual(
    lines.map((line) => line.replace(/^(\d+) /, 'stdin:$1: deployment/web: ')),
  );
});

test.each([
  [echoing({ data: { old: btoa('former') } }, 'strict decoding error: unknown field "typo"'), 'unknown field "typo"'],
  ['Secret "db" is invalid: data[a]: Invalid value: "former": too weak', 'data[a]: Invalid value: too weak'],
  [`denied: hunter2, ${btoa('hunter2')}, ${btoa('de')} and de`, 'denied: ***, ***, *** and ***'],
  ["invalid character 'h' looking for beginning of value", 'invalid character looking for beginning of value'],
])("a Secret's values are left out of %j", async (message, cause) => {
  const secret = configMap('db', `data: {a: ${btoa('hunter2')}}\nstringData: {b: de}`).replace('ConfigMap', 'Secret');
  const lines = explainRejection(await manifestOf(secret), message);
  expect(lines.map((line) => line.split('secret/db: ')[1])).toEqual([cause]);
});
