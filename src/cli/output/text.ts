import { stripVTControlCharacters } from 'node:util';

/** Text from the cluster stays text: it moves no cursor, and a CI runner finds no command of its own in it. */
export function plain(line: string): string {
  return stripVTControlCharacters(line)
    .replace(/[\t\n\r\u2028\u2029]+/g, ' ')
    .replace(/[\p{Cc}\p{Bidi_Control}]/gu, '')
    .replace(/^(\s*):(?=:)|(#)(?=#(?:vso)?\[)/g, (match) => `${match} `);
}

export function printLines(lines: string[], stream: NodeJS.WriteStream = process.stderr): void {
  stream.write(lines.map((line) => `${plain(line)}\n`).join(''));
}

/** The same holds for JSON, whose own escapes leave the upper control characters in. */
export function plainJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replace(
    /[\u007f-\u009f\p{Bidi_Control}]|#(?=#(?:vso)?\[)/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
