const WORDS = new Map<string, boolean | number | null>([
  ...spellings(true, 'y Y yes Yes YES true True TRUE on On ON'),
  ...spellings(false, 'n N no No NO false False FALSE off Off OFF'),
  ...spellings(null, '~ null Null NULL '),
  ...spellings(Number.NaN, '.nan .NaN .NAN'),
  ...spellings(Number.POSITIVE_INFINITY, '.inf .Inf .INF +.inf +.Inf +.INF'),
  ...spellings(Number.NEGATIVE_INFINITY, '-.inf -.Inf -.INF'),
]);
const INTEGER = /^([-+]?)(0x[\da-f]{1,64}|0o?[0-7]{1,64}|0b[01]{1,64}|0|[1-9]\d{0,19})$/i;
const FLOAT = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;

function spellings<Value>(value: Value, words: string): [string, Value][] {
  return words.split(' ').map((word) => [word, value]);
}

/**
 * What kubectl makes of an unquoted scalar, which no preset of the `yaml` package matches: `0644` is octal and
 * `yes` is true, but dates, `80:22`, `e1` and the overflowing `1234567e890` are text.
 * An integer that a double cannot hold comes back as a bigint.
 */
export function resolvePlain(text: string): string | number | bigint | boolean | null {
  const word = WORDS.get(text);
  if (word !== undefined) return word;
  if (!/^(?:[-+\d]|\.\d)/.test(text)) return text;
  const digits = text.replaceAll('_', '');
  const [, sign, magnitude] = INTEGER.exec(digits) ?? [];
  if (magnitude !== undefined) {
    const integer = BigInt(magnitude.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
    if (Number.isSafeInteger(Number(integer))) return Number(integer);
    if (integer >= -(2n ** 63n) && integer < 2n ** 64n) return integer;
  }
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}
