import { plain } from './text.js';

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
