import { distance } from 'fastest-levenshtein';

/** A request that is turned down before anything has been changed. */
export class Refusal extends Error {
  override readonly name = 'Refusal';

  constructor(
    /** A stable word for programs, such as `WorkloadNotFound`. */
    readonly reason: string,
    message: string,
    /** Commands that could follow. */
    readonly next: string[] = [],
  ) {
    super(message);
  }
}

const MOST_CHOICES = 20;

/** A sentence that offers the names nearest to a mistyped one, or else all that exist. */
export function suggest(typed: string, known: string[]): string {
  const near = known
    .filter(
      (name) =>
        distance(typed, name) <= Math.max(Math.min(2, typed.length - 1), typed.length / 4) || name.startsWith(typed),
    )
    .sort((a, b) => distance(typed, a) - distance(typed, b))
    .slice(0, 3);
  return near.length > 0 ? `Did you mean ${near.map((name) => `"${name}"`).join(' or ')}?` : listChoices(known);
}

export function listChoices(known: string[]): string {
  if (known.length === 0) return 'There are none.';
  const more = known.length > MOST_CHOICES ? `, and ${known.length - MOST_CHOICES} more` : '';
  return `The choices are: ${known.slice(0, MOST_CHOICES).join(', ')}${more}.`;
}
