import { readdir, readFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';

/** Where Debian, Red Hat, SUSE, Alpine and macOS keep their roots. */
const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** The roots that Go's programs trust, besides Node's own. Only Node 22.15 and later can read a keychain. */
export async function systemRoots(env: NodeJS.ProcessEnv): Promise<string[]> {
  const folders = env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(delimiter) : FOLDERS;
  const inFolders = await Promise.all(
    folders.map(async (folder) => (await readdir(folder).catch(() => [])).map((name) => join(folder, name))),
  );
  const files = [env.SSL_CERT_FILE || BUNDLES, env.NODE_EXTRA_CA_CERTS ?? [], ...inFolders].flat();
  const texts = await Promise.all(files.map((file) => readFile(file, 'utf8').catch(() => '')));
  const { getCACertificates } = tls as { getCACertificates?(store: 'system'): string[] };
  const all = [...tls.rootCertificates, ...(getCACertificates?.('system') ?? []), ...texts];
  return [...new Set(all.flatMap((text) => text.match(CERTIFICATE) ?? []))];
}
