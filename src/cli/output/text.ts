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

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

export interface Span {
  text: string;
  style?: Style;
}

export type Line = Span[];

export function span(text: string, style?: Style): Span {
  return { text: plain(text), style };
}

export function shorten(text: string, most: number): string {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, Math.max(0, most - 1)).join('')}…` : text;
}

export function clip(line: Line, columns: number): Line {
  const whole = line.map(({ text }) => text).join('');
  const kept = [...shorten(whole, columns)];
  return line
    .map(({ text, style }) => ({ text: kept.splice(0, [...text].length).join(''), style }))
    .filter(({ text }) => text !== '');
}
