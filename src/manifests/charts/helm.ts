/** Runs the user's own Helm, which only ever renders. */
import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Refusal } from '../../refusal.js';
import type { Chart } from './chart.js';

/** The first with `--dry-run=server` and `--reset-then-reuse-values`. */
const OLDEST_HELM = { major: 3, minor: 14 };
const MOST_OUTPUT_BYTES = 64 * 2 ** 20;
/** These would take Helm to another cluster than ours, or have it print the values. */
const NOT_PASSED_ON = /^HELM_(KUBE|NAMESPACE$|DEBUG$)/;
/** What `helm template` lacks, or has no use for. */
const ONLY_FOR_UPGRADE = /^--(re[\w-]+-values|server-side|dependency-update)(=|$)/;

export interface Rendering {
  chart: Chart;
  name: string;
  namespace: string;
  kubeconfig?: string;
  context?: string;
  /** Helm takes these records for the release's history, and neither reads the real one nor checks the objects. */
  history?: unknown[];
  signal: AbortSignal;
}

export interface Printed {
  output: string;
  warnings: string;
}

export function checkDriver(): void {
  const driver = process.env.HELM_DRIVER ?? '';
  if (/^(secrets?)?$/.test(driver)) return;
  throw new Refusal('HelmDriver', `HELM_DRIVER is "${driver}", and rollout keeps revisions only in Helm's Secrets.`);
}

/** The whole record of the next revision, as JSON. */
export function renderUpgrade(rendering: Rendering): Promise<Printed> {
  return render(rendering, ['upgrade', '--install', '--dry-run=server', '--output=json', ...rendering.chart.flags]);
}

/** The manifests after those of `crds/`. Only Helm can tell which subcharts the values turn on. */
export function renderWithDefinitions(rendering: Rendering): Promise<Printed> {
  const flags = rendering.chart.flags.filter((flag) => !ONLY_FOR_UPGRADE.test(flag));
  return render(rendering, ['template', '--include-crds', '--validate', ...flags]);
}

async function render(rendering: Rendering, words: string[]): Promise<Printed> {
  const { chart, name, namespace, kubeconfig, context, history, signal } = rendering;
  // Only this user can enter it.
  const folder = await mkdtemp(join(tmpdir(), 'rollout-'));
  const saved = async (file: string, content: Buffer | string): Promise<string> => {
    await writeFile(join(folder, file), content);
    return join(folder, file);
  };
  try {
    const values = await Promise.all(
      chart.values.map(({ source, content }, at) => (content ? saved(`values-${at + 1}.yaml`, content) : source)),
    );
    const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !NOT_PASSED_ON.test(key)));
    if (history) env.HELM_DRIVER = 'memory';
    if (history) env.HELM_MEMORY_DRIVER_DATA = await saved('history.json', asciiJson(history));
    const where = Object.entries({ namespace, kubeconfig, 'kube-context': context }).filter(([, value]) => value);
    const flags = [
      ...where.map((pair) => `--${pair.join('=')}`),
      // Helm reads this flag as CSV.
      ...values.map((file) => `--values="${file.replaceAll('"', '""')}"`),
    ];
    return await helm([...words, ...flags, '--', name, chart.reference], env, signal);
  } catch (error) {
    throw error instanceof Refusal ? ((await whyTooOld(signal)) ?? error) : error;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Helm reads it as YAML, which forbids some characters that JSON leaves as they are. */
function asciiJson(value: unknown): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}

async function helm(words: string[], env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Printed> {
  const running = promisify(execFile)('helm', words, { env, signal, maxBuffer: MOST_OUTPUT_BYTES });
  running.child.stdin?.end();
  try {
    const { stdout, stderr } = await running;
    return { output: stdout, warnings: stderr.trim() };
  } catch (error) {
    // The error's own message has the command line, and so the values.
    const { code, stderr = '' } = error as { code?: string | number; stderr?: string };
    if (code === 'ENOENT') throw new Refusal('HelmMissing', '--chart needs helm on the PATH, and there is none.');
    const isTooLong = code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER';
    const cause = isTooLong ? `it prints more than the limit of ${MOST_OUTPUT_BYTES / 2 ** 20} MiB` : stderr.trim();
    throw new Refusal('HelmFailed', `Helm cannot render the chart: ${cause.replace(/^Error: /, '') || code}`);
  }
}

/** Asked only after a failure, since starting Helm takes a while. Helm 4 has no `--client`, which Helm 2 needs. */
async function whyTooOld(signal: AbortSignal): Promise<Refusal | undefined> {
  const printed = await helm(['version', '--short', '--client'], process.env, signal).catch(() => undefined);
  const [version, major, minor] = /v(\d+)\.(\d+)[\w.]*/.exec(printed?.output ?? '') ?? [];
  if (!((Number(major) - OLDEST_HELM.major || Number(minor) - OLDEST_HELM.minor) < 0)) return undefined;
  const oldest = `${OLDEST_HELM.major}.${OLDEST_HELM.minor}`;
  return new Refusal('HelmTooOld', `--chart needs Helm ${oldest} or later, and the helm on the PATH is ${version}.`);
}
