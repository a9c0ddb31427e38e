/**
 * Finds secrets, and puts a keyed digest in the place of each.
 *
 * One fixed word for every secret would make two different calls look like one call made twice.
 */

import type { Json } from "./json.js";

const TAG = "[redacted sha256:";
const NAME =
  "(?:passw(?:or)?d|passphrase|secret|token|credentials?|authorization|cookie" +
  "|(?:api|access|secret|private|signing|encryption|account)[_-]?key)";
const SECRET_NAME = new RegExp(`${NAME}$`, "i");
const CODE = String.raw`[\w.]{1,80}[(\[]`;

const named = (before: string, after: string) => new RegExp(before + NAME + after, "i");

/** The secret is the group of that name, or else the whole match. */
const PATTERNS = [
  /-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----[\s\S]*?(?:-----END [A-Z ]+-----|$)/,
  /(?<![A-Za-z0-9])sk-(?=[\w-]{0,200}[A-Z0-9])[\w-]{20,}/,
  /[sr]k_(?:live|test)_(?<secret>\w{16,})/,
  /(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /gh[pousr]_\w{30,}|github_pat_\w{23,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}/,
  /AIza[\w-]{35}|(?:hf|npm)_[A-Za-z0-9]{30,}/,
  /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/,
  /hooks\.slack\.com\/services\/(?<secret>[\w/]+)/,
  /:\/\/[^\s:/@]{0,200}:(?<secret>[^\s/"']{1,500})@/,
  /bearer +(?<secret>[\w.~+/=-]{12,})/i,
  /(?:authorization|cookie): *(?<secret>[^\r\n"'\\]{6,})/i,
  named("", String.raw`\\?["']? ?[:=] ?(\\?["'])(?<secret>[^\r\n]{1,2000}?)(?<!\\)\1`),
  named("", String.raw`(?:=|(?: =|:) ?(?!${CODE}))(?<secret>[^\s"'\\&,;]{4,})`),
  named("--(?:[a-z]{2,8}-)?", String.raw` +["']?(?<secret>[^\s"'\\-][^\s"'\\]{3,})`),
];

type Span = [start: number, end: number];

export class Redactor {
  readonly #digest: (secret: string) => string;
  readonly #patterns: RegExp[];

  constructor(digest: (secret: string) => string, patterns: RegExp[]) {
    this.#digest = digest;
    this.#patterns = [...PATTERNS, ...patterns].map(
      (pattern) => new RegExp(pattern, `${pattern.flags.replace(/[dgy]/g, "")}dg`),
    );
  }

  redacted(value: Json): Json {
    if (typeof value === "string") return this.#text(value);
    if (Array.isArray(value)) return value.map((item) => this.redacted(item));
    if (value === null || typeof value !== "object") return value;
    const fields = Object.entries(value).map(([name, item]) => {
      const isSecret = typeof item === "string" && item && SECRET_NAME.test(name.slice(-20));
      return [this.#text(name), isSecret ? this.#tag(item) : this.redacted(item)];
    });
    return Object.fromEntries(fields);
  }

  #text(text: string): string {
    const spans = this.#patterns.flatMap((pattern) => [...text.matchAll(pattern)].map(spanOf));
    let result = "";
    let done = 0;
    for (const [start, end] of merged(spans)) {
      if (text.startsWith(TAG, start)) continue;
      result += text.slice(done, start) + this.#tag(text.slice(start, end));
      done = end;
    }
    return result + text.slice(done);
  }

  #tag(secret: string): string {
    // A digest would turn what is already unknown into a value that matches.
    const hidden = /^[[<_]*REDACTED[\]>_]*$/i.test(secret) || secret.startsWith(TAG);
    return hidden ? secret : `${TAG}${this.#digest(secret).slice(0, 16)}]`;
  }
}

function spanOf(match: RegExpExecArray): Span {
  return match.indices?.groups?.secret ?? [match.index, match.index + match[0].length];
}

function merged(spans: Span[]): Span[] {
  const apart: Span[] = [];
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    const last = apart.at(-1);
    if (last && start < last[1]) last[1] = Math.max(last[1], end);
    else if (start < end) apart.push([start, end]);
  }
  return apart;
}
