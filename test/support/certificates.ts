import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../cluster/run.js';

/** Writes `NAME.crt` and `NAME.key`, valid for 127.0.0.1 and as a CA. Without an issuer it signs itself. */
export async function certificate(folder: string, name: string, issuer?: { file: string; keyFile: string }) {
  const [file, keyFile] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
  await run([
    'openssl',
    ...`req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name}`.split(' '),
    ...['-addext', 'subjectAltName=IP:127.0.0.1', '-out', file, '-keyout', keyFile],
    ...(issuer ? ['-CA', issuer.file, '-CAkey', issuer.keyFile] : []),
  ]);
  return { file, keyFile, cert: await readFile(file, 'utf8'), key: await readFile(keyFile, 'utf8') };
}
