import { Composer, type CST, type Document, type ErrorCode, Parser, type SchemaOptions } from 'yaml';
import { KubectlLexer } from './lexer.js';

export const DEEPEST_NESTING = 200;
/** A syntax tree takes a few hundred bytes a token. The largest object that a cluster stores has far fewer. */
const MOST_TOKENS = 2_000_000;

/** The parser's own messages quote the source, which may hold a secret. */
const CAUSES: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts no known escape; use single quotes',
  BAD_INDENT: 'the indentation does not fit the lines above, or a bracket is not closed',
  BAD_SCALAR_START: 'a value that starts with this character needs quotes',
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation here and on the next line, and quote a value that holds ": "',
  BLOCK_IN_FLOW: 'a bracket is not closed, or a comma is missing',
  MISSING_CHAR: 'a quote, bracket, comma, colon, dash or space is missing',
  MULTILINE_IMPLICIT_KEY: 'a key needs a colon and a space after it',
  TAB_AS_INDENT: 'indent with spaces, not tabs',
};

export class YamlFault extends Error {
  override readonly name = 'YamlFault';

  constructor(
    /** Where, in the document's text. */
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

/** Every line ends in `\n`, the last too, as kubectl's reader has it. Files joined with `cat` keep a byte-order mark each. */
export function withPlainLineEnds(text: string): string {
  const lines = text.replace(/\r\n?/g, '\n').replace(/(?<=^|\n)\uFEFF/g, '');
  return lines.endsWith('\n') ? lines : `${lines}\n`;
}

/** One document, by default with every scalar still as text. Only the first error is thrown: the rest follow from it. */
export function parseDocument(
  text: string,
  schema: SchemaOptions = { schema: 'failsafe' },
): Document.Parsed | undefined {
  // The package's own search for duplicate keys takes quadratic time.
  const composer = new Composer({ ...schema, resolveKnownTags: false, uniqueKeys: false });
  const [document, second] = composer.compose(boundedTokens(text));
  const [error] = document?.errors ?? [];
  if (error) {
    const code = error.message.startsWith('Implicit map keys') ? 'MULTILINE_IMPLICIT_KEY' : error.code;
    const cause = CAUSES[code] ?? 'something unexpected is here; check the indentation and the quotes';
    throw new YamlFault(error.pos[0], `not valid YAML: ${cause}`);
  }
  if (second) throw new YamlFault(second.range[0], 'not valid YAML: a second document needs a line of --- before it');
  return document;
}

function* boundedTokens(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const [offset, lexeme] of new KubectlLexer(text).lex()) {
    parser.offset = offset;
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    if (parser.stack.length > DEEPEST_NESTING) throw tooDeep(parser.offset);
    if (++count > MOST_TOKENS) {
      throw new YamlFault(0, `this document has over ${MOST_TOKENS} tokens; separate its objects with ---`);
    }
  }
  yield* parser.end();
}

export function tooDeep(offset: number): YamlFault {
  return new YamlFault(offset, `nested more than ${DEEPEST_NESTING} levels deep`);
}
