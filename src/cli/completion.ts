import type { Command, Option } from 'commander';

/** Scripts that complete commands, flags, their choices, and paths. */
export const COMPLETIONS: Record<string, (program: Command) => string> = { bash, zsh, fish };

function shownFlags(command: Command): Option[] {
  return command.createHelp().visibleOptions(command);
}

function takesPath({ flags }: Option): boolean {
  return /<(file|dir)\b/.test(flags);
}

function spellings({ short, long }: Option): string[] {
  return [short, long].filter((each) => each !== undefined);
}

function choicesOf(command: Command): string[] {
  return command.registeredArguments.flatMap(({ argChoices = [] }) => argChoices);
}

function quoted(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

function bash(program: Command): string {
  const valuesOf = (command: Command): string[] =>
    shownFlags(command)
      .filter((option) => option.required)
      .map((option) => {
        const words = option.argChoices ? `words=${quoted(option.argChoices.join(' '))}` : 'return';
        const action = takesPath(option) ? 'compopt -o default 2>/dev/null; return' : words;
        return `      ${spellings(option).map(quoted).join('|')}) ${action} ;;`;
      });
  const cases = program.commands.flatMap((command) => [
    `    ${command.name()}) case $3 in`,
    ...valuesOf(command),
    `      *) words=${quoted([...choicesOf(command), ...shownFlags(command).map(({ long }) => long)].join(' '))} ;;`,
    '    esac ;;',
  ]);
  return `_rollout() {
  local words=${quoted([...program.commands.map((command) => command.name()), '--help', '--version'].join(' '))}
  COMPREPLY=()
  ((COMP_CWORD == 1)) || case \${COMP_WORDS[1]} in
${cases.join('\n')}
  esac
  COMPREPLY=($(compgen -W "$words" -- "$2"))
}
complete -F _rollout rollout
`;
}

function zsh(program: Command): string {
  const specsOf = (option: Option): string[] => {
    const action = option.argChoices ? `(${option.argChoices.join(' ')})` : takesPath(option) ? '_files' : '()';
    const help = option.description.replace(/[\\[\]:]/g, '\\$&');
    return spellings(option).map((flag) => quoted(`*${flag}[${help}]${option.required ? `:value:${action}` : ''}`));
  };
  const cases = program.commands.map((command) => {
    const rest = quoted(choicesOf(command).length > 0 ? `1:shell:(${choicesOf(command).join(' ')})` : '*:target:()');
    return `    ${command.name()}) _arguments ${[...shownFlags(command).flatMap(specsOf), rest].join(' \\\n      ')} ;;`;
  });
  return `#compdef rollout
_rollout() {
  if ((CURRENT == 2)); then
    local -a names=(${program.commands.map((command) => quoted(`${command.name()}:${command.description()}`)).join('\n      ')})
    _describe command names
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
${cases.join('\n')}
  esac
}
if [[ $funcstack[1] == _rollout ]]; then _rollout "$@"; else compdef _rollout rollout; fi
`;
}

function fish(program: Command): string {
  const text = (words: string): string => `'${words.replace(/['\\]/g, '\\$&')}'`;
  const lines = program.commands.flatMap((command) => {
    const within = `-n ${text(`__fish_seen_subcommand_from ${command.name()}`)}`;
    const flagLine = (option: Option): string => {
      const choices = option.argChoices ? ` -a ${text(option.argChoices.join(' '))}` : '';
      const value = option.required ? (takesPath(option) ? ' -rF' : ` -x${choices}`) : '';
      const short = option.short ? ` -s ${option.short.slice(1)}` : '';
      return `${within}${short} -l ${option.long?.slice(2)}${value} -d ${text(option.description)}`;
    };
    return [
      `-n __fish_use_subcommand -a ${command.name()} -d ${text(command.description())}`,
      ...choicesOf(command).map((choice) => `${within} -a ${choice}`),
      ...shownFlags(command).map(flagLine),
    ];
  });
  return ['-f', ...lines].map((line) => `complete -c rollout ${line}\n`).join('');
}
