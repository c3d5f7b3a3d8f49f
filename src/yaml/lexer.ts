import { CST } from 'yaml';

const BLANKS = /[ \t\n]*/y;
const SPACES = / */y;
const REST_OF_LINE = /[^\n]*/y;
const DOCUMENT_MARKER = /(?<=^|\n)(?:---|\.\.\.)(?![^ \t\n])/y;
const BLOCK_INDICATOR = /[-?:](?![^ \t\n])/y;
const FLOW_INDICATOR = /[-:](?![^ \t\n])|[,?]/y;
const ANCHOR_ALIAS_OR_TAG = /[&*][^\s,[\]{}:]*|!<[^\s>]*>|![^\s,[\]{}]*/y;
const END_OF_PLAIN = {
  block: /:(?![^ \t\n])|[ \t]#|\n|$/g,
  flow: /:(?![^ \t\n[{])|[ \t]#|[\n,[\]{}]|$/g,
};
const ESCAPE_OR_QUOTE = { '"': /\\.|"|$/gs, "'": /''|'|$/g };

/** An offset in the text, and what the `yaml` package's parser is to find there. */
type Lexeme = [offset: number, source: string];

/**
 * Cuts YAML into tokens by the rules of go-yaml, which kubectl uses. The `yaml` package's own lexer follows YAML 1.2,
 * and has no option for these differences:
 * - Within quotes and brackets, indentation does not count.
 * - A comment needs no space before it, unless it follows unquoted text.
 * - The `|` of a block scalar may stand right under its key.
 * - In brackets, `-` and `host:` are text.
 */
export class KubectlLexer {
  private at = 0;
  private lineStart = 0;
  private flowLevel = 0;
  private isInDocument = false;
  private previous = '';
  /** The columns of the open block collections. */
  private readonly indents: number[] = [];
  /** The column of what is a key if a colon follows on its line. */
  private keyColumn?: number;

  /** Every line of the text must end in `\n` alone. */
  constructor(private readonly text: string) {}

  *lex(): Generator<Lexeme> {
    for (yield* this.gap(); this.at < this.text.length; yield* this.gap()) {
      if (!this.isInDocument) yield [this.at, CST.DOCUMENT];
      this.isInDocument = true;
      yield* this.token();
    }
  }

  private get column(): number {
    return this.at - this.lineStart;
  }

  private get indent(): number {
    return this.indents.at(-1) ?? -1;
  }

  /** White space, comments and directives. Only the last line of them means anything. */
  private *gap(): Generator<Lexeme> {
    const start = this.at;
    this.take(this.match(BLANKS));
    while (this.text[this.at] === '#' || (this.text[this.at] === '%' && !this.isInDocument)) {
      this.take(this.match(REST_OF_LINE));
      this.take(this.match(BLANKS));
    }
    if (this.at === start) return;
    if (/[|>]/.test(this.text.charAt(this.at)) && this.column >= this.indent) return yield [start, ' '];
    if (this.lineStart > start) yield [this.lineStart - 1, '\n'];
    if (this.lineStart >= start && this.flowLevel === 0) this.keyColumn = undefined;
    const from = Math.max(start, this.lineStart);
    const spaces = this.match(SPACES, from);
    if (spaces) yield [from, spaces];
    if (this.text[from + spaces.length] === '\t') yield [from + spaces.length, '\t'];
  }

  private *token(): Generator<Lexeme> {
    const { at, column } = this;
    const char = this.text.charAt(at);
    const marker = this.match(DOCUMENT_MARKER);
    if (this.flowLevel === 0) while (this.indent > column) this.indents.pop();
    const indicator = marker || this.indicator(char);
    if (marker) this.isInDocument = marker === '---';
    else if (this.flowLevel === 0 && indicator) this.openCollection(char === ':' ? (this.keyColumn ?? column) : column);
    else if (this.flowLevel === 0) this.keyColumn ??= column;

    if (indicator) yield [at, this.take(indicator)];
    else if ('[{]}'.includes(char)) {
      this.flowLevel = Math.max(0, this.flowLevel + ('[{'.includes(char) ? 1 : -1));
      yield [at, this.take(char)];
    } else if ('&*!'.includes(char)) yield [at, this.take(this.match(ANCHOR_ALIAS_OR_TAG))];
    else if (char === '"' || char === "'") yield [at, this.quoted(char)];
    else if ('|>'.includes(char) && this.flowLevel === 0) yield* this.blockScalar();
    else {
      yield [at, CST.SCALAR];
      yield [at, this.plain()];
    }
    this.previous = char;
  }

  private indicator(char: string): string {
    if (this.flowLevel === 0) return this.match(BLOCK_INDICATOR);
    // As in JSON, a key's colon needs no space. Where a value begins, it is text: `[--listen, :80]`.
    return char === ':' && !'[{,:'.includes(this.previous) ? char : this.match(FLOW_INDICATOR);
  }

  private openCollection(column: number): void {
    if (column > this.indent) this.indents.push(column);
    this.keyColumn = undefined;
  }

  private quoted(quote: '"' | "'"): string {
    let found = this.find(ESCAPE_OR_QUOTE[quote], this.at + 1);
    while (found[0].length > 1) found = this.find(ESCAPE_OR_QUOTE[quote], found.index + 2);
    const source = this.take(this.text.slice(this.at, found.index + 1));
    return quote === '"' ? source.replace(/\\(?:\n[ \t\n]*|.)/g, standardEscape) : withoutIndentAfterSeparators(source);
  }

  /** Unquoted text goes on over the lines that are deeper than its collection. */
  private plain(): string {
    const isInFlow = this.flowLevel > 0;
    let end = this.at + 1;
    for (let from = end; ; ) {
      const stop = this.find(END_OF_PLAIN[isInFlow ? 'flow' : 'block'], from).index;
      if (stop > from) end = stop;
      if (this.text[stop] !== '\n') break;
      from = stop + this.match(BLANKS, stop).length;
      const depth = this.match(SPACES, this.text.lastIndexOf('\n', from - 1) + 1).length;
      if ((!isInFlow && depth <= this.indent) || this.text[from] === '#' || this.match(DOCUMENT_MARKER, from)) break;
    }
    while (' \t'.includes(this.text.charAt(end - 1))) end--;
    return this.take(this.text.slice(this.at, end));
  }

  private *blockScalar(): Generator<Lexeme> {
    const { at, text } = this;
    const header = this.take(this.match(REST_OF_LINE)).replace(/#.*/s, '').trimEnd();
    yield [at, header];
    yield [this.at, this.take('\n')];
    const given = /[1-9]/.exec(header)?.[0];
    const firstLines = this.match(/[ \n]*/y).split('\n');
    const depth = given
      ? Math.max(this.indent, 0) + Number(given)
      : firstLines.reduce((deepest, { length }) => Math.max(deepest, length), Math.max(this.indent + 1, 1));
    let end = this.at;
    while (end < text.length) {
      const spaces = this.match(SPACES, end).length;
      if (spaces < depth && text[end + spaces] !== '\n') break;
      end += this.match(REST_OF_LINE, end).length + 1;
    }
    yield [this.at, CST.SCALAR];
    yield [this.at, withoutIndentAfterSeparators(this.take(text.slice(this.at, end)), depth)];
    this.keyColumn = undefined;
  }

  private match(sticky: RegExp, from = this.at): string {
    return this.find(sticky, from)?.[0] ?? '';
  }

  private find(pattern: RegExp, from: number): RegExpExecArray {
    pattern.lastIndex = from;
    return pattern.exec(this.text) as RegExpExecArray;
  }

  private take(source: string): string {
    const lastBreak = source.lastIndexOf('\n');
    if (lastBreak >= 0) this.lineStart = this.at + lastBreak + 1;
    this.at += source.length;
    return source;
  }
}

/** go-yaml knows `\'`, and keeps the empty lines that follow an escaped line break. */
function standardEscape(sequence: string): string {
  if (sequence === "\\'") return "'";
  return sequence[1] === '\n' ? `${'\\n'.repeat(sequence.split('\n').length - 2)}\\\n` : sequence;
}

/** To go-yaml, Unicode's line and paragraph separators end a line, so Helm and kustomize indent what follows one. */
function withoutIndentAfterSeparators(source: string, depth?: number): string {
  return source.replace(/([\u2028\u2029])( +)/g, (_, separator, spaces) => separator + spaces.slice(depth ?? Infinity));
}
