import { type Command, Help, type Option } from 'commander';

/** What `-h` shows, where a command has them. */
const EVERYDAY = `image filename chart app weight steps route hold no-switch max-surge max-unavailable
  check-http compare dry-run to-revision strategy revision now watch check all-namespaces
  detach once namespace output help`.split(/\s+/);

/** These are taken, so that one rollout.yaml or script can serve every command, and they do nothing there. */
const IDLE: Record<string, string[]> = {
  rolling: ['with'],
  recreate: ['with', 'service'],
  ...Object.fromEntries(['pause', 'status', 'history', 'switch', 'isolate'].map((name) => [name, ['plugin']])),
};

export function configureHelp(command: Command, isShort: boolean): void {
  const isShown = (option: Option): boolean =>
    !IDLE[command.name()]?.includes(option.name()) && (!isShort || EVERYDAY.includes(option.name()));
  command.helpOption('-h, --help', '-h shows the usual flags, and --help all of them').configureHelp({
    visibleOptions: (each): Option[] => new Help().visibleOptions(each).filter(isShown),
    ...(isShort && { groupItems: <T>(_: T[], shown: T[]): Map<string, T[]> => new Map([['Options:', shown]]) }),
  });
}
