import { isDeepStrictEqual } from 'node:util';
import { type Alias, isAlias, isScalar, isSeq, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import { resolvePlain } from '../yaml/scalars.js';
import { DEEPEST_NESTING, tooDeep, YamlFault } from '../yaml/syntax.js';
import { excerpt, isMap } from './manifest.js';

const MOST_EXPANDED_MB = 16;
const BYTES_A_NODE = 32;
const TYPED_TAG = /^tag:yaml\.org,2002:(?:int|float|bool|null)$/;

/** What aliases have added so far. Documents share one, or many small ones could add up to any size. */
export interface Expansion {
  bytes: number;
}

export type Remark = Pick<YamlFault, 'offset' | 'message'>;

/** Turns a tree into JSON values as kubectl does. Each alias gives a copy, so that objects can be edited apart. */
export class ValueBuilder {
  readonly faults: YamlFault[] = [];
  readonly repeats: (Remark & { differs: boolean })[] = [];
  private readonly anchors = new Map<string, ParsedNode>();
  private readonly targets = new Map<Alias, ParsedNode | undefined>();
  /** The outermost alias that is being expanded. */
  private alias?: Alias.Parsed;

  constructor(private readonly expansion: Expansion) {}

  build(node: ParsedNode | null, depth = 0, key = ''): unknown {
    if (node === null) return null;
    if (depth > DEEPEST_NESTING) throw tooDeep((this.alias ?? node).range[0]);
    if (this.alias) this.charge(node, this.alias);
    if (isAlias(node)) return this.expand(node, depth);
    if (node.anchor && !this.alias) this.anchors.set(node.anchor, node);
    if (isScalar(node)) return this.scalar(node, key);
    if (isSeq(node)) return node.items.map((item) => this.build(item, depth + 1));
    return this.map(node, depth + 1);
  }

  private charge(node: ParsedNode, alias: Alias.Parsed): void {
    this.expansion.bytes += BYTES_A_NODE + (isScalar(node) ? node.source.length : 0);
    if (this.expansion.bytes > MOST_EXPANDED_MB * 2 ** 20) {
      throw new YamlFault(alias.range[0], `aliases expand to more than ${MOST_EXPANDED_MB} MB`);
    }
  }

  private expand(alias: Alias.Parsed, depth: number): unknown {
    // A name can be anchored again further down; an alias keeps what it meant where it is written.
    if (!this.targets.has(alias)) this.targets.set(alias, this.anchors.get(alias.source));
    const target = this.targets.get(alias);
    if (!target) {
      throw new YamlFault(alias.range[0], 'this alias has no anchor in its document; quote text that starts with *');
    }
    const outer = this.alias;
    this.alias ??= alias;
    const value = this.build(target, depth);
    this.alias = outer;
    return value;
  }

  private scalar(node: Scalar.Parsed, key: string): unknown {
    if (node.tag === 'tag:yaml.org,2002:binary') return Buffer.from(node.source, 'base64').toString();
    if (node.tag === undefined ? node.type !== 'PLAIN' : !TYPED_TAG.test(node.tag)) return inOnePiece(node);
    const value = resolvePlain(node.source);
    if (typeof value === 'number' && !Number.isFinite(value)) this.fault(node, 'JSON has no such number; quote it');
    if (typeof value !== 'bigint') return value;
    // Generated CRDs bound their fields by the ends of int64, and the API server keeps those bounds as doubles too.
    if (key !== 'maximum' && key !== 'minimum') this.fault(node, 'an integer past 2^53 would be rounded; quote it');
    return Number(value);
  }

  private map(node: YAMLMap.Parsed, depth: number): Record<string, unknown> {
    const entries: [string, unknown][] = [];
    const written = new Map<string, unknown>();
    const repeated = new Map<string, ParsedNode>();
    for (const pair of node.items) {
      if (isScalar(pair.key) && pair.key.type === 'PLAIN' && pair.key.source === '<<') {
        // As in kubectl, a merge overrides the keys above it, and the first of a list of maps wins.
        for (const merged of [this.build(pair.value, depth)].flat().reverse()) {
          if (isMap(merged)) for (const entry of Object.entries(merged)) entries.push(entry);
          else this.fault(pair.key, '<< takes a map or a list of maps');
        }
        continue;
      }
      const key = this.build(pair.key, depth);
      if (typeof key === 'object') {
        this.fault(
          pair.key ?? node,
          key ? 'a key must be text; is this a template, not yet rendered?' : 'a key is empty',
        );
        continue;
      }
      const name = String(key);
      if (name.startsWith('\u00A0')) this.fault(pair.key, 'this line is indented with no-break spaces; use plain ones');
      const value = this.build(pair.value, depth, name);
      if (written.has(name)) {
        const differs = !isDeepStrictEqual(written.get(name), value);
        const message = `the key "${excerpt(name)}" is given twice`;
        repeated.set(name, pair.key);
        if (!this.alias) this.repeats.push({ offset: pair.key.range[0], message, differs });
      }
      written.set(name, value);
      entries.push([name, value]);
    }
    // kubectl would make one object of the two, and say nothing.
    const secondKind = depth === 1 && repeated.has('metadata') && repeated.get('kind');
    if (secondKind)
      this.fault(secondKind, 'kind and metadata are given twice; is a line of --- missing between two objects?');
    // Unlike assignment, this keeps `__proto__` as data.
    return Object.fromEntries(entries);
  }

  private fault(node: ParsedNode, cause: string): void {
    if (!this.alias) this.faults.push(new YamlFault(node.range[0], cause));
  }
}

/** The parser joins double-quoted text a character at a time, and until it is copied, V8 keeps some 30 bytes for each. */
function inOnePiece({ type, source }: Scalar.Parsed): string {
  return type === 'QUOTE_DOUBLE' ? structuredClone(source) : source;
}
