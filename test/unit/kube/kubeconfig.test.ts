import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { loadContext } from '../../../src/kube/kubeconfig.js';
import { refusalOf } from '../refusal-of.js';

const folder = mkdtempSync(path.join(tmpdir(), 'kubeconfig-'));
const missing = path.join(folder, 'missing');
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

function save(content) {
  const file = path.join(mkdtempSync(path.join(folder, 'config-')), 'config');
  writeFileSync(file, typeof content === 'string' ? content : stringify(content));
  return file;
}

function config(name, { server = `https://${name}.example`, user = { token: name } } = {}) {
  return {
    'current-context': name,
    clusters: [{ name, cluster: { server } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
}

function merge(files, options = {}) {
  vi.stubEnv('KUBECONFIG', files.join(path.delimiter));
  return loadContext(options);
}

test('the first current context wins, and files that are missing, empty or name none are passed over', () => {
  const files = [missing, '', save(''), save({ 'current-context': '' }), save(config('dev')), save(config('prod'))];
  expect(merge(files)).toMatchObject({
    name: 'dev',
    namespace: 'default',
    cluster: { server: 'https://dev.example' },
    user: { token: 'dev' },
  });
});

test('of two entries with one name the first is taken whole', () => {
  const later = config('dev', { server: 'https://other.example', user: { username: 'me' } });
  const { cluster, user } = merge([save(config('dev')), save(later)]);
  expect([cluster.server, user.token, user.username]).toEqual(['https://dev.example', 'dev', undefined]);
});

test('--context and --kubeconfig win over the environment', () => {
  const files = [save(config('dev')), save(config('prod'))];
  expect(merge(files, { context: 'prod' }).name).toBe('prod');
  expect(merge(files, { kubeconfig: files[1] }).name).toBe('prod');
  expect(refusalOf(() => merge(files, { kubeconfig: missing })).reason).toBe('NoKubeconfig');
});

test('a relative path starts at the file that holds it', () => {
  const { users, ...rest } = config('dev', { user: { tokenFile: 'token' } });
  const second = save({ users });
  expect(merge([save(rest), second]).user.tokenFile).toBe(path.join(path.dirname(second), 'token'));
});

test.each([
  ['with CRLF', stringify(config('dev')).replaceAll('\n', '\r\n')],
  ['with a byte-order mark', `\uFEFF${stringify(config('dev'))}`],
  ['as UTF-16', Buffer.from(`\uFEFF${stringify(config('dev'))}`, 'utf16le')],
  ['with a comment that touches a quote', stringify(config('dev')).replace('token: dev', 'token: "dev"#mine')],
  ['as JSON', JSON.stringify(config('dev'), null, '\t')],
  ['as JSON with a byte-order mark', `\uFEFF${JSON.stringify(config('dev'), null, 2)}`],
])('a file saved %s reads the same', (_, text) => {
  const file = save(config('dev'));
  const clean = merge([file]);
  writeFileSync(file, text);
  expect(merge([file])).toEqual(clean);
});

test('yes is true, as it is to kubectl', () => {
  const text = stringify(config('dev')).replace(/( +)server:/, '$1insecure-skip-tls-verify: yes\n$&');
  expect(merge([save(text)]).cluster['insecure-skip-tls-verify']).toBe(true);
});

test.each([
  ['a mistyped context', { ...config('prod'), 'current-context': 'prd' }, 'Did you mean "prod"?'],
  ['no current context', { ...config('prod'), 'current-context': null }, 'pass --context'],
  ['no cluster', { ...config('prod'), clusters: null }, 'no valid server address'],
  ['no user', { ...config('prod'), users: [] }, 'not defined'],
])('a file with %s is refused', (_, content, words) => {
  expect(refusalOf(() => merge([save(content)])).message).toContain(words);
});

test.each(['"s3cret', 's3cret: x: y', '[s3cret]', '*s3cret'])(
  'the error for `token: %s` does not quote the token',
  (token) => {
    const { reason, message } = refusalOf(() => merge([save(`users:\n- name: me\n  user:\n    token: ${token}\n`)]));
    expect(reason).toBe('InvalidKubeconfig');
    expect(message).not.toContain('s3cret');
  },
);
