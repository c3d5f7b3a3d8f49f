import { expect, test } from 'vitest';
import {
  assignImages,
  hasMovingTag,
  imageProblem,
  parseImageChange,
  splitImage,
} from '../../../src/manifests/image.js';
import { refusalOf } from '../refusal-of.js';

const DIGEST = `sha256:${'a'.repeat(64)}`;

test.each([
  ['nginx', 'docker.io/library/nginx', undefined, undefined],
  ['index.docker.io/nginx:1', 'docker.io/library/nginx', '1', undefined],
  ['shop/web__a:V1.2-rc_3', 'docker.io/shop/web__a', 'V1.2-rc_3', undefined],
  ['localhost/web', 'localhost/web', undefined, undefined],
  ['registry:5000/web', 'registry:5000/web', undefined, undefined],
  [`[fd00::1]:5000/a/b:2@${DIGEST}`, '[fd00::1]:5000/a/b', '2', DIGEST],
])('%s is a reference to %s', (reference, repository, tag, digest) => {
  expect(splitImage(reference)).toEqual({ repository, tag, digest });
  expect(imageProblem(reference)).toBeUndefined();
});

test.each([
  ['', 'is a variable unset?'],
  ['web:', 'is a variable unset?'],
  ['=web:2', 'the container before ='],
  ['web :2', 'white space'],
  ['https://registry.example/web', 'scheme'],
  ['shop/Web:2', 'lower case'],
  ['shop//web', 'letters and digits'],
  ['web:1+build', 'a tag is'],
  ['web@sha256:abc', 'a digest is'],
])('--image "%s" is refused with "%s"', (argument, words) => {
  expect(refusalOf(() => parseImageChange(argument)).message).toContain(words);
});

test('a password in front of the registry is not repeated', () => {
  expect(refusalOf(() => parseImageChange('app=me:hunter2@registry.example/web:2')).message).not.toContain('hunter2');
});

test('a tag moves unless it has a number or a digest', () => {
  const references = ['web', 'web:main', 'web:3-latest', 'web:1.4', `web@${DIGEST}`];
  expect(references.filter(hasMovingTag)).toEqual(['web', 'web:main', 'web:3-latest']);
});

const app = { name: 'app', image: 'shop/web:1' };
const pod = {
  initContainers: [{ name: 'migrate', image: 'docker.io/shop/web:1' }],
  containers: [app, { name: 'proxy', image: 'envoy:1' }],
};
const assign = (words, spec = pod) => assignImages(words.map(parseImageChange), spec, 'deployment/web');

test('an image goes to every container that runs its repository, however that is spelled', () => {
  expect(assign(['shop/web:2'])).toEqual({ migrate: 'shop/web:2', app: 'shop/web:2' });
});

test('a named image goes to that container alone', () => {
  expect(assign(['app=shop/web:2', 'proxy=nginx:2'])).toEqual({ app: 'shop/web:2', proxy: 'nginx:2' });
});

test('another repository goes to the only container, and leaves init containers alone', () => {
  expect(assign(['other:2'], { ...pod, containers: [app] })).toEqual({ app: 'other:2' });
});

test.each([
  [['other:2'], 'AmbiguousContainer', 'migrate, app, proxy'],
  [['shop/web:2', 'app=shop/web:3'], 'AmbiguousContainer', 'two images'],
  [['ap=shop/web:2'], 'ContainerNotFound', 'Did you mean "app"?'],
])('%j is refused as %s', (words, reason, text) => {
  expect(refusalOf(() => assign(words))).toMatchObject({ reason, message: expect.stringContaining(text) });
});
