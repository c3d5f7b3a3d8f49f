import { isDeepStrictEqual } from 'node:util';
import { entriesOf, plainSpecsAmong } from '../engine/entries.js';
import type { Gating } from '../engine/gates/scheduler.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { assignmentsOf, describeWithheld, type GateCatalog, type Given } from '../gates/catalog.js';
import { readGateFiles } from '../gates/files.js';
import { isIdleAt } from '../model/steps.js';
import { Refusal } from '../refusal.js';
import type { ReleaseRecord } from '../store/record.js';
import { type GateState, isGoingBack } from '../store/state.js';
import type { CommandArgs, ReleaseArgs } from './args.js';
import type { Found } from './gate-preflight.js';
import type { PlannedChange } from './planned-changes.js';
import { checkRoutersGiven } from './routing.js';

/** The gates of a release that has not begun. It refuses those that cannot work. */
export async function proposeGates(
  session: Session,
  args: ReleaseArgs,
  home: string,
  changes: PlannedChange[],
): Promise<Gating | undefined> {
  const given = session.gates.givenAmong(args.options);
  if (!session.gates.check(given) || changes.length === 0) return undefined;
  const files = await readFiles(session, given);
  const { checkGates, gatedAmongChanges } = await import('./gate-preflight.js');
  const found = await gatedAmongChanges(session, args, changes);
  const objects = plainSpecsAmong(changes);
  const gating = { ...gatingOf(session.gates, firstState(found, 0), given, files, files), objects };
  await checkGates(session, home, gating, found);
  return gating;
}

/** Files may hold secrets, so they go into the record's Secrets, after the reconcilers' specs. */
export function withGateFiles(specs: unknown[], gating: Gating | undefined): unknown[] {
  return gating ? [...specs, gating.files] : specs;
}

/** Refuses a run that lacks what the record leaves out. A rollback needs none of it. */
export function checkGatesGiven({ options }: CommandArgs, record: ReleaseRecord, session: Session): void {
  const { gates, id } = record.state;
  if (isGoingBack(record.state)) return;
  checkRoutersGiven(record, session);
  const unknown = [...Object.keys(gates?.options ?? {}), ...(gates?.withheld ?? [])].filter(
    (name) => !name.startsWith('$') && !session.gates.knows(name),
  );
  if (unknown.length > 0) {
    const message = `Release ${id} has a plugin's gate, for ${describeWithheld(unknown)}. Give its --plugin again.`;
    throw new Refusal('GateOptionMissing', message, [command('abort', record, session)]);
  }
  const lacks = (name: string): boolean =>
    name.startsWith('$') ? !process.env[name.slice(1)] : options[name] === undefined;
  const missing = gates?.withheld.filter(lacks) ?? [];
  if (missing.length > 0) {
    const message = `Release ${id} has gates whose commands and credentials are not saved. Give ${describeWithheld(missing)} again.`;
    throw new Refusal('GateOptionMissing', message, [command('abort', record, session)]);
  }
  session.gates.check({ ...gates?.options, ...session.gates.givenAmong(options) });
}

/** A guard has the credentials and the permissions for the gates that it was started with, and for no others. */
export function checkGuardKeepsGates({ options }: CommandArgs, { state }: ReleaseRecord, { gates }: Session): void {
  const others = Object.entries(gates.givenAmong(options))
    .filter(
      ([key, value]) => !state.gates?.withheld.includes(key) && !isDeepStrictEqual(state.gates?.options[key], value),
    )
    .map(([key]) => key);
  if (!state.guard?.job || others.length === 0) return;
  const message = `The guard of release ${state.id} was not started with this ${describeWithheld(others)}. To change its gates, run the release's command again with --detach.`;
  throw new Refusal('InvalidOption', message);
}

/** The gates of a release under way: those of its record, and the options that are given now in place of the saved ones. */
export async function inheritGates(
  session: Session,
  args: CommandArgs,
  record: ReleaseRecord,
  specs: unknown[],
  triesThemOut = true,
): Promise<Gating | undefined> {
  const { state } = record;
  checkGatesGiven(args, record, session);
  const anew = session.gates.givenAmong(args.options);
  const given = { ...session.gates.givenAmong(state.gates?.options ?? {}), ...anew };
  if (isGoingBack(state) || !session.gates.check(given)) return undefined;
  const stored = (specs[state.members.length] ?? {}) as Gating['files'];
  const files = { ...stored, ...(await readFiles(session, anew)) };
  const { checkGates, gatedInRecord } = await import('./gate-preflight.js');
  const found = await gatedInRecord(session, record);
  // What comes before any pod changes cannot be made up for.
  const begun = state.gates ?? firstState(found, isIdleAt(state.plan, state.place) ? 0 : 1);
  const objects = plainSpecsAmong(entriesOf(record, specs));
  const gating = { ...gatingOf(session.gates, begun, given, files, stored), objects };
  if (triesThemOut) await checkGates(session, record.namespace, gating, found);
  for (const warning of gating.warnings) session.emit({ type: 'notice', level: 'warning', ...warning });
  state.gates = gating.state;
  return gating;
}

function readFiles({ gates, signal, emit }: Session, given: Given): Promise<Gating['files']> {
  return readGateFiles(gates.filesIn(given), signal, (text) => emit({ type: 'notice', level: 'warning', text }));
}

function firstState(found: Found[], round: number): Omit<GateState, 'options' | 'withheld'> {
  return { workloads: found.map(({ workload }) => workload), round, memory: {}, traces: [] };
}

function gatingOf(
  catalog: GateCatalog,
  state: Omit<GateState, 'options' | 'withheld'>,
  given: Given,
  files: Gating['files'],
  stored: Gating['files'],
): Omit<Gating, 'objects'> {
  const assignments = assignmentsOf(catalog, given, state.workloads);
  const isUnstored = (file: string): boolean => JSON.stringify(stored[file]) !== JSON.stringify(files[file]);
  const unsaved = Object.keys(given).filter(
    (key) =>
      catalog.secretsOf(given, key).length > 0 ||
      catalog.filesIn(given).some((each) => each.key === key && isUnstored(each.file)),
  );
  const isUsed = (key: string): boolean => assignments.some(({ gate }) => key in gate.options.shape);
  const variables = assignments
    .flatMap(({ gate, options }) => gate.environment?.(options) ?? [])
    .filter((name) => process.env[name]);
  const withheld = [...unsaved.filter(isUsed), ...new Set(variables.map((name) => `$${name}`))];
  const options = Object.fromEntries(Object.entries(given).filter(([key]) => !unsaved.includes(key)));
  return { state: { ...state, options, withheld }, given, files, assignments, warnings: [] };
}
