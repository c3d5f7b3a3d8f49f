import { Readable } from 'node:stream';
import { readManifests } from '../../../src/manifests/read.js';

export const WEB = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    app: web
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web # pods
    spec:
      containers:
        - name: app
          image: lab/web:v1
`;

export function configMap(name: string, rest = '') {
  return `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n${rest}`;
}

export function read(sources: string[], options = {}) {
  return readManifests(sources, { recursive: false, signal: new AbortController().signal, ...options });
}

export function readText(text: string | Buffer) {
  return read(['-'], { stdin: Readable.from([text]) });
}

export function namesOf({ manifests }: Awaited<ReturnType<typeof read>>) {
  return manifests.map(({ object }) => object.metadata.name);
}

export async function manifestOf(text: string) {
  const { manifests, faults } = await readText(text);
  if (faults.length > 0) throw new Error(faults.join('\n'));
  return manifests[0];
}
