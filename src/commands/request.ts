/** The options that commands read themselves. Those of strategies, gates and settings go to their schemas. */
export interface Options extends Record<string, unknown> {
  /** The file that gave some of them, which `-f` must not take for a manifest. False with `--no-config`. */
  config?: string | false;
  /** For `promote` and `resume`: what the file's section for each command that begins a release adds to them. */
  sections?: Record<string, Record<string, unknown>>;
  namespace?: string;
  context?: string[];
  kubeconfig?: string;
  selector?: string;
  id?: string;
  image?: string[];
  filename?: string[];
  kustomize?: string[];
  recursive?: boolean;
  chart?: string;
  app?: string;
  wait?: boolean;
  prune?: boolean;
  allowPruneAll?: boolean;
  with?: string;
  strategy?: string;
  revision?: string;
  toRevision?: string;
  service?: string[];
  message?: string;
  replace?: boolean;
  dryRun?: boolean;
  allowGitops?: boolean;
  watch?: boolean;
  check?: boolean;
  now?: boolean;
  allNamespaces?: boolean;
}

/** One command, from the command line or from a program. */
export interface Request {
  /** That of the command, or of a strategy. */
  name: string;
  /** The target, or the command's own arguments. */
  words: string[];
  options: Options;
}
