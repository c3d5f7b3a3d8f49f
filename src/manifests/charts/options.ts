import { z } from 'zod';
import { flag, reader } from '../../model/options.js';

/** Helm's own default. */
export const MOST_REVISIONS = 10;

/** Helm's flags that say where a chart comes from or how it is rendered. Any other could write, or name another cluster. */
export const HELM_FLAGS = `repo devel dependency-update verify keyring username password pass-credentials ca-file
  cert-file key-file insecure-skip-tls-verify plain-http registry-config repository-config
  repository-cache post-renderer post-renderer-args skip-schema-validation
  render-subchart-notes enable-dns server-side`.split(/\s+/);

const list = (value: string, help: string): z.ZodType<string[], string | string[] | undefined> =>
  flag(z.union([z.string().transform((one) => [one]), z.array(z.string())], 'is not text').default([]), {
    value,
    help: `${help} (repeatable)`,
    repeatable: true,
  });
const off = (help: string): z.ZodDefault<z.ZodBoolean> => flag(z.boolean().default(false), { help });
const wholeNumber = reader((text) => (/^\d{1,6}$/.test(text) ? Number(text) : undefined), 'is not a whole number');

/** For any release of a chart's revision, `undo` too. */
export const revisionOptions = z.object({
  hooks: flag(z.boolean().default(true), { help: "skip the chart's hooks" }),
  checkHelmTest: off("run the chart's tests once they reach the new version, and roll back if one fails"),
  takeOver: off('mark a revision that Helm has left pending as failed, and go on'),
  historyMax: flag(wholeNumber.optional(), {
    value: 'count',
    help: `how many revisions to keep, or 0 for all (default: $HELM_MAX_HISTORY, or ${MOST_REVISIONS})`,
  }),
});
export type RevisionOptions = z.output<typeof revisionOptions>;

export const chartOptions = z.object({
  chart: flag(z.string().optional(), {
    value: 'chart',
    help: 'a chart to release as --app: a folder, an archive, repo/name or oci://…',
  }),
  chartVersion: flag(z.string().optional(), { value: 'version', help: "the chart's version (default: the latest)" }),
  values: list('file', 'a file or URL of values, or - for standard input'),
  set: list('key=value', 'values, as Helm takes them'),
  setString: list('key=value', 'values that are text'),
  setJson: list('key=json', 'values in JSON'),
  setFile: list('key=path', 'values that files hold'),
  setLiteral: list('key=value', 'one value, taken as it is'),
  reuseValues: off("start from the last revision's values, its chart's defaults included"),
  resetThenReuseValues: off("start from this chart's defaults, and the values given to the last revision"),
  resetValues: off("start from this chart's defaults, even if no value is given"),
  createNamespace: off('create the namespace if it is missing'),
  skipCrds: off("do not create the definitions of the chart's crds folder"),
  takeOwnership: off('adopt objects that exist and are not of this Helm release'),
  helmFlag: list('flag', 'one more flag for Helm, such as --helm-flag=--repo=URL'),
});
export type ChartOptions = z.output<typeof chartOptions>;
