import type { Summary } from './figure.js';

const DECIMALS = { s: 2, ms: 0, MB: 0, requests: 0, '%': 1 };

/** Markdown, with its columns aligned so that it reads in a terminal too. */
export function tableOf(summaries: Summary[]): string {
  const head = ['Work', 'rollout', 'Beside', 'Ratio', 'Goal', 'Met'];
  const body = summaries.map(rowOf);
  const widths = head.map((title, column) => Math.max(title.length, ...body.map((row) => row[column].length)));
  return [head, widths.map((width) => '-'.repeat(width)), ...body]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`)
    .join('\n');
}

function rowOf(summary: Summary): string[] {
  const { name, unit, beside, ratio, goal, note } = summary;
  const number = (value: number) => value.toFixed(DECIMALS[unit]);
  const amount = (value: number) => `${number(value)}${unit === '%' ? '' : ' '}${unit}`;
  const spread = ({ median, min, max }) =>
    number(min) === number(max) ? amount(median) : `${amount(median)} (${number(min)}–${number(max)})`;
  const terms = [goal?.times && (goal.times === 1 && goal.plus ? 'that' : `${goal.times}×`), goal?.plus];
  return [
    note ? `${name}: ${note}` : name,
    spread(summary),
    beside ? `${beside.name}: ${spread(beside)}` : '',
    ratio?.toFixed(2) ?? '',
    goal ? [terms[0], terms[1] !== undefined && `${terms[1]} ${unit}`].filter(Boolean).join(' + ') : '',
    goal ? (goal.isMet ? 'yes' : `no: over ${amount(goal.atMost)}`) : '',
  ];
}
