const UNIT_MS = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const NUMBER = String.raw`\d+(?:\.\d+)?`;
const DURATION = new RegExp(`^(?:(?<h>${NUMBER})h)?(?:(?<m>${NUMBER})m)?(?:(?<s>${NUMBER})s)?(?:(?<ms>${NUMBER})ms)?$`);

export const LONGEST_DURATION_MS = 7 * 24 * UNIT_MS.h;

/** Milliseconds in `90s`, `5m`, `1h30m`, `250ms` or a bare number of seconds. */
export function parseDuration(text: string): number | undefined {
  const parts = DURATION.exec(new RegExp(`^${NUMBER}$`).test(text) ? `${text}s` : text)?.groups;
  if (!parts || text === '') return undefined;
  return Math.round(Object.entries(UNIT_MS).reduce((sum, [unit, ms]) => sum + Number(parts[unit] ?? 0) * ms, 0));
}

export function formatDuration(ms: number): string {
  const hours = Math.floor(ms / UNIT_MS.h);
  const minutes = Math.floor((ms % UNIT_MS.h) / UNIT_MS.m);
  const seconds = (ms % UNIT_MS.m) / UNIT_MS.s;
  return `${hours ? `${hours}h` : ''}${minutes ? `${minutes}m` : ''}${seconds ? `${seconds}s` : ''}` || '0s';
}

/** For a clock: to the second, and from an hour on to the minute. */
export function roughly(ms: number): string {
  const unit = ms < UNIT_MS.h ? UNIT_MS.s : UNIT_MS.m;
  return formatDuration(Math.max(0, Math.round(ms / unit)) * unit);
}
