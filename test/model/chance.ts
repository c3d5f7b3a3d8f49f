import { createHash } from 'node:crypto';

/** The model's only source of randomness, so that a seed replays a run. */
export class Chance {
  constructor(seed) {
    this.state = createHash('sha256').update(String(seed)).digest().readUInt32BE();
  }

  fraction() {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return this.state / 2 ** 32;
  }

  happens(probability) {
    return this.fraction() < probability;
  }

  between(least, most) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  oneOf(...items) {
    return items[this.between(0, items.length - 1)];
  }

  /** Characters such as those that Kubernetes ends a generated name with. */
  suffix(length) {
    return Array.from({ length }, () => this.oneOf(...'bcdfghjklmnpqrstvwxz2456789')).join('');
  }

  shuffled(items) {
    return items
      .map((item) => [this.fraction(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  }
}
