import type { Target } from '../manifests/target.js';
import { parseOptions } from '../model/options.js';
import type { RouterPlugin } from '../model/router-plugin.js';
import { type Settings, settings as settingsSchema } from '../model/settings.js';
import type { Strategy } from '../model/strategy.js';
import type { ReleaseRecord } from '../store/record.js';
import type { Change } from './change.js';

/** What every command that writes is given. `options` are as the user wrote them. */
export interface CommandArgs {
  target: Target;
  id?: string;
  options: Record<string, unknown>;
}

export interface ReleaseArgs extends CommandArgs {
  strategy: Strategy;
  routers: RouterPlugin[];
  change: Change;
  message?: string;
  services: string[];
  /** Abort another release that is under way. */
  replace: boolean;
  dryRun: boolean;
  allowGitops: boolean;
}

/** These are about one run, and so are not taken over from the release's record. */
export const OF_THIS_RUN = ['rollback', 'waitForLock', 'lockDuration'];

export function settingsOf({ options }: CommandArgs, record?: ReleaseRecord): Settings {
  const given = parseOptions(settingsSchema, options);
  const inherited = Object.entries(record?.state.settings ?? {}).filter(
    ([key]) => options[key] === undefined && !OF_THIS_RUN.includes(key),
  );
  return { ...given, ...Object.fromEntries(inherited) };
}
