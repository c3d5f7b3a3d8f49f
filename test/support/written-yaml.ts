const WORDS =
  `web|lab/web:v1|http://db:5432/a|a=1&b=2|<jo@example.com>|--port=80|-v|-|host:|$(HOME)|a#b|it's|say "hi"|a\\b|é 日本 😀
  |0644|089|0x1F|1_000|1e3|1.10|.5|-1|+1|80:22|2001-12-14|1.2.3|100m|50%|yes|No|on|OFF|y|true|~|null|=|a  b|...`
    .split('|')
    .map((word) => word.trim());
const KEYS = ['app', 'tier', 'name', 'a.b/c', 'two words', 'on', '80', '"quoted"', "'single'", 'app ', 'é'];
const IN_DOUBLE_QUOTES = [
  '\\n',
  '\\t',
  '\\"',
  "\\'",
  '\\\\',
  '\\u00e9',
  '\\x41',
  "'",
  '# no comment',
  'a: b',
  '{',
  ']',
];
const IN_SINGLE_QUOTES = ["''", '"', '\\', '# no comment', 'a: b', '- x', '{"a": 1}', 'a\u2028  b'];
const IN_BLOCKS = [
  '',
  '',
  'echo "$A" && b',
  '# kept',
  'key: value',
  '- item',
  '---',
  '  deeper',
  'tab\there',
  'end  ',
  "it's",
];

/** Writes YAML in the many ways of people and templates. `random` gives numbers from 0 up to 1. */
export function yamlWriter(random: () => number) {
  const upTo = (most: number) => Math.floor(random() * (most + 1));
  const pick = (choices) => choices[upTo(choices.length - 1)];
  const sometimes = (text: string, chance = 0.15) => (random() < chance ? text : '');
  const some = (most: number, make) => Array.from({ length: 1 + upTo(most - 1) }, make);
  const spaces = (count: number) => ' '.repeat(count);
  let anchors: string[] = [];

  /** What `{{ if }}` and `nindent` leave behind, and comments at any depth. */
  const litter = () => sometimes(pick(['\n', `${spaces(upTo(8))}\n`, `${spaces(upTo(8))}# note: it's "so\n`]));
  const lineEnd = () => `${sometimes(pick([' ', '   ', ' # note', '\t# note']))}\n${litter()}`;
  const looseBreak = () => `${sometimes(' ')}\n${sometimes('\n')}${sometimes('\t') || spaces(upTo(8))}`;

  function quoted() {
    const [quote, parts] = pick([
      ['"', [...IN_DOUBLE_QUOTES, `\\${looseBreak()}`]],
      ["'", IN_SINGLE_QUOTES],
    ]);
    return quote + some(4, () => pick([pick(parts), 'text', ' ', looseBreak()])).join('') + quote;
  }

  function flow(depth: number) {
    const gap = () => pick(['', ' ', ' ', looseBreak(), ` # note${looseBreak()}`]);
    const item = () => pick([() => pick(WORDS), quoted, () => (depth > 0 ? flow(depth - 1) : '[]')])();
    const [open, close, entry] = pick([
      ['[', ']', item],
      ['{', '}', () => `${pick(KEYS)}: ${item()}`],
      ['{', '}', () => `"${pick(['a', 'b'])}":${gap()}${item()}`],
    ]);
    return open + some(3, () => gap() + entry()).join(',') + sometimes(',') + gap() + close;
  }

  function block(indent: number) {
    const step = 1 + upTo(3);
    const header = pick(['|', '|', '>']) + pick(['', '-', '+']) + sometimes(String(step));
    const lines = ['first', ...some(4, () => pick(IN_BLOCKS))].map((line) => `${spaces(indent + step)}${line}\n`);
    const before = sometimes(`\n${spaces(indent + upTo(2))}`) || ' ';
    return `${before}${header}${sometimes(pick([' # note', '#note', '  ']))}\n${sometimes('\n')}${lines.join('')}${litter()}`;
  }

  /** What follows the colon or dash of a collection at this indentation. */
  function value(indent: number, depth: number) {
    const deeper = () => indent + 1 + upTo(3);
    const inline = (text: string) => ` ${sometimes(`${lineEnd()}${spaces(deeper())}`)}${text}`;
    const scalars = [
      () => inline(pick(WORDS.filter((word) => !['-', 'host:'].includes(word)))) + lineEnd(),
      () => inline(`long\n${sometimes('\n')}${spaces(deeper())}${pick(['text', '- text', '"text', '[a'])}`) + lineEnd(),
      () => inline(quoted()) + sometimes('#note') + lineEnd(),
      () => inline(flow(2)) + sometimes('#note') + lineEnd(),
      () => block(indent),
      () => ` ${pick(['!!str 1', '!!int "2"', '!!binary aGk=', '{}', ...anchors.map((name) => `*${name}`)])}\n`,
      lineEnd,
    ];
    const collections = [
      () => lineEnd() + map(deeper(), depth - 1),
      () => lineEnd() + list(deeper(), depth - 1),
      () => {
        const name = `base-${upTo(2)}`;
        anchors = anchors.filter((each) => each !== name);
        const text = ` &${name}${lineEnd()}${map(deeper(), 0)}`;
        anchors.push(name);
        return text;
      },
    ];
    return pick(depth > 0 && random() < 0.5 ? collections : scalars)();
  }

  function map(indent: number, depth: number) {
    const entry = () => {
      if (anchors.length > 0 && random() < 0.1) return `<<: *${pick(anchors)}\n`;
      const isFlushList = depth > 0 && random() < 0.15;
      return `${pick(KEYS)}:${isFlushList ? lineEnd() + list(indent, depth - 1) : value(indent, depth)}`;
    };
    return some(4, () => spaces(indent) + entry()).join('');
  }

  function list(indent: number, depth: number) {
    const item = (step = 2 + upTo(2)) =>
      random() < 0.4 ? pick([map, map, list])(indent + step, depth - 1).slice(indent + 1) : value(indent, depth);
    return some(3, () => `${spaces(indent)}-${depth < 0 ? value(indent, 0) : item()}`).join('');
  }

  /** One line is lost, doubled or moved sideways, as a wrong `indent` does. */
  function slip(text: string) {
    const lines = text.split(/(?<=\n)/);
    const at = upTo(lines.length - 1);
    lines[at] = pick(['', lines[at].repeat(2), ` ${lines[at]}`, lines[at].replace(/^ /, ''), lines[at].trimStart()]);
    return lines.join('');
  }

  function document(name: string) {
    anchors = [];
    const body = map(0, 3);
    return `${litter()}apiVersion: v1\nkind: Thing\nmetadata: {name: ${name}}\n${random() < 0.25 ? slip(body) : body}`;
  }

  function json(name: string) {
    const object = { apiVersion: 'v1', kind: 'Thing', metadata: { name }, words: some(4, () => pick(WORDS)), n: 1e-7 };
    return JSON.stringify(object, null, pick([0, 2, '\t'])).replaceAll('/', pick(['/', '\\/']));
  }

  /** The bytes of a file, whose objects' names begin with this one. */
  return function file(name: string): Buffer {
    const separator = () =>
      pick(['\n---\n', '---\n', '---  \n', '--- # next\n', '---#next\n', '---\n# none\n---\n', '...\n---\n']);
    const text =
      random() < 0.1
        ? some(3, (_, at) => json(`${name}-${at}`)).join(pick(['', ' ', '\n']))
        : sometimes('---\n') + some(2, (_, at) => document(`${name}-${at}`)).join(separator());
    const saved = pick([text, text, text.replaceAll('\n', '\r\n'), text.replace(/\n$/, '')]);
    const utf16 = Buffer.from(`\uFEFF${saved}`, 'utf16le');
    return random() < 0.8
      ? Buffer.from(saved)
      : pick([Buffer.from(`\uFEFF${saved}`), utf16, Buffer.from(utf16).swap16()]);
  };
}
