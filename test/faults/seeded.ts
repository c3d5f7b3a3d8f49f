import { createHash } from 'node:crypto';

export const SEED = process.env.FAULT_SEED ?? '1';

/** Random draws that repeat for the same seed and purpose. */
export function seeded(purpose: string) {
  let draws = 0;
  const fraction = () => createHash('sha256').update(`${SEED} ${purpose} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (limit: number) => Math.floor(fraction() * limit);
  return { fraction, below, pick: <T>(choices: readonly T[]): T => choices[below(choices.length)] };
}
