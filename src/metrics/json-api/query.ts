/** One fixed name, since whoever may edit a release's record must not get to choose which variable is sent where. */
export const HEADERS_VARIABLE = 'ROLLOUT_METRICS_HEADERS';

/** The placeholders `now` and `now-DURATION`. */
export const TIME = /^now(?:-(\d+)([smh]))?$/;

/** A query is a path, and then after a space a JSONPath. */
export function partsOf(query: string): { path: string; selector: string } | undefined {
  const [, path, selector] = /^(\/.*?)\s+(\$(?:[.[].*)?)$/s.exec(query.trim()) ?? [];
  return path && selector ? { path, selector } : undefined;
}
