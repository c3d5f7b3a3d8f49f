import { type Edition, FIRST_EDITION, type Shape } from './shape.js';

/** Something that somebody else does. */
export interface Interference {
  action: string;
  /** The manifests that it applies, if it applies any. */
  edition: Edition;
  /** From 0 to 1: chooses the count to scale to, or the object to delete. */
  choice: number;
}

/** One of our commands. */
export interface Command {
  /** Without the change and the waits. */
  line: string;
  /** The new image's tag, or the manifests to give to `-f`. */
  change?: { tag: string } | Edition;
  /** Happens once the command has printed this many lines. */
  meanwhile?: Interference & { afterLines: number };
}

export type Step = Command | Interference;

const PAUSING = ['canary --weight 30', 'canary --weight 50', 'canary --weight 100', 'blue-green --no-switch --hold 0'];
const RUNNING_THROUGH = [
  'rolling',
  'rolling --drain',
  'rolling --drain',
  'recreate',
  'canary --steps 50 --interval 0',
  'blue-green --hold 1',
];
const ACTIONS = [
  ...['apply', 'apply', 'replace', 'scale', 'scale', 'rollout restart', 'rollout undo', 'rollout resume'],
  ...['delete a pod', 'delete ours', 'delete ours', 'delete ours'],
];

/** One or two releases, with others acting before them, in their pauses, and while our commands run. */
export function drawSteps({ pick, below, fraction }, shape: Shape): Step[] {
  const sometimes = (percent: number, draw) => (below(100) < percent ? [draw()].flat() : []);
  const tags = ['v2', 'v3', 'v1'];
  let editions = 0;
  const nextTag = () => tags[editions++ % tags.length];

  const interference = (actions = ACTIONS): Interference => ({
    action: pick(actions),
    edition: pick([() => FIRST_EDITION, () => ({ tag: nextTag(), setting: 'theirs' })])(),
    choice: fraction(),
  });

  const command = (line: string, change?: Command['change']): Command => {
    const [meanwhile] = sometimes(40, () => ({
      ...interference([...ACTIONS, 'SIGKILL', 'SIGKILL', 'SIGINT']),
      afterLines: 2 + below(9),
    }));
    return { line, change, meanwhile };
  };

  function change(percentBad = 45) {
    const fault = below(100) < percentBad ? pick(['crash', 'missing', 'setting']) : undefined;
    const tag = fault === 'crash' || fault === 'missing' ? fault : nextTag();
    if (fault !== 'setting' && below(2) === 0) return { tag };
    const setting = fault === 'setting' ? 'crash' : pick([`ours-${editions}`, `ours-${editions}`, 'first']);
    return { tag: shape.configuration && below(4) === 0 ? 'v1' : tag, setting };
  }

  function release(isFirst: boolean): Step[] {
    const pauses = below(100) < 55;
    const line = pick(pauses ? PAUSING : RUNNING_THROUGH);
    const start =
      !isFirst && below(3) === 0 ? command(`undo --strategy ${line}`) : command(line, change(pauses ? 12 : 45));
    if (!pauses) return [start, ...(start.meanwhile?.action === 'SIGKILL' ? [command(pick(['resume', 'abort']))] : [])];
    return [
      start,
      ...sometimes(80, interference),
      ...sometimes(25, interference),
      ...sometimes(15, () => command(pick(['resume', 'canary --weight 70']))),
      pick([
        ...Array(4).fill(() => command('promote')),
        ...Array(3).fill(() => command('abort')),
        () => command(`${pick(RUNNING_THROUGH)} --replace`, change()),
      ])(),
    ];
  }

  return [...sometimes(10, interference), ...release(true), ...sometimes(30, () => release(false))];
}
