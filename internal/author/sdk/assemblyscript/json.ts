/** The kinds of JSON value. */
export enum Kind {
  Null,
  Bool,
  Number,
  String,
  Array,
  Object,
}

/** A JSON value. Reading what is not there gives null, "", 0, false or nothing, and never throws. */
export class Json {
  private children: Json[] | null = null;
  private names: string[] | null = null;

  // A number keeps the literal that it was written as, so that rewriting an input loses no digits.
  constructor(readonly kind: Kind = Kind.Null, private readonly literal: string = "") {}

  static object(): Json {
    return new Json(Kind.Object);
  }

  static array(): Json {
    return new Json(Kind.Array);
  }

  /** Wraps a string, a number or a bool, and leaves a Json as it is. */
  static from<T>(value: T): Json {
    if (isString<T>()) return new Json(Kind.String, value as string);
    else if (isBoolean<T>()) return new Json(Kind.Bool, value ? "true" : "false");
    else if (isInteger<T>()) return new Json(Kind.Number, value.toString());
    else if (isFloat<T>()) return isFinite<T>(value) ? new Json(Kind.Number, value.toString()) : new Json();
    else return value as Json;
  }

  /** Gives null for text that is not JSON. */
  static parse(text: string): Json | null {
    return Json.parseUTF8(encode(text));
  }

  static parseUTF8(text: ArrayBuffer): Json | null {
    return new Parser(Uint8Array.wrap(text)).document();
  }

  get isNull(): bool {
    return this.kind == Kind.Null;
  }

  get bool(): bool {
    return this.kind == Kind.Bool && this.literal == "true";
  }

  get number(): f64 {
    return this.kind == Kind.Number ? parseFloat(this.literal) : 0;
  }

  get integer(): i64 {
    const exponent = this.literal.includes("e") || this.literal.includes("E");
    return this.kind == Kind.Number && !exponent ? i64.parse(this.literal, 10) : <i64>this.number;
  }

  /** A string's text. Another kind of value gives its JSON, so that a search misses nothing. */
  get text(): string {
    return this.kind < Kind.Array ? this.literal : this.toString();
  }

  /** An array's items, or an object's values. */
  get items(): Json[] {
    const children = this.children;
    return children ? children : (this.children = new Array<Json>());
  }

  /** An object's keys, in the order of items. */
  get keys(): string[] {
    const names = this.names;
    return names ? names : (this.names = new Array<string>());
  }

  get strings(): string[] {
    return this.items.map<string>((item: Json): string => item.text);
  }

  get stringMap(): Map<string, string> {
    const map = new Map<string, string>();
    for (let i = 0; i < this.keys.length; i++) map.set(this.keys[i], this.items[i].text);
    return map;
  }

  /** An object's member. Of two with one key, the last counts. */
  get(key: string): Json {
    const at = this.kind == Kind.Object ? this.keys.lastIndexOf(key) : -1;
    return at < 0 ? absent : this.items[at];
  }

  /** Sets an object's member, and returns the object. */
  set<T>(key: string, value: T): Json {
    assert(this.kind == Kind.Object, "Json.set needs an object");
    for (let at = this.keys.lastIndexOf(key); at >= 0; at = this.keys.lastIndexOf(key)) {
      this.keys.splice(at, 1);
      this.items.splice(at, 1);
    }
    this.keys.push(key);
    this.items.push(Json.from<T>(value));
    return this;
  }

  /** Appends to an array, and returns the array. */
  push<T>(value: T): Json {
    assert(this.kind == Kind.Array, "Json.push needs an array");
    this.items.push(Json.from<T>(value));
    return this;
  }

  toString(): string {
    return String.UTF8.decode(this.toUTF8());
  }

  toUTF8(): ArrayBuffer {
    const out = new Writer();
    this.write(out);
    return out.finish();
  }

  private write(out: Writer): void {
    if (this.kind == Kind.String) return out.quoted(this.literal);
    if (this.kind < Kind.String) return out.ascii(this.isNull ? "null" : this.literal);
    const object = this.kind == Kind.Object;
    out.ascii(object ? "{" : "[");
    for (let i = 0; i < this.items.length; i++) {
      if (i > 0) out.ascii(",");
      if (object) {
        out.quoted(this.keys[i]);
        out.ascii(":");
      }
      this.items[i].write(out);
    }
    out.ascii(object ? "}" : "]");
  }
}

const absent = new Json();
const MAX_DEPTH = 512;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const NEWLINE = 0x0a;
const REPLACEMENT = 0xfffd;

function encode(text: string): ArrayBuffer {
  return String.UTF8.encode(text, false, String.UTF8.ErrorMode.REPLACE);
}

class Writer {
  private bytes: Array<u8> = new Array<u8>();

  ascii(text: string): void {
    for (let i = 0; i < text.length; i++) this.bytes.push(<u8>text.charCodeAt(i));
  }

  quoted(text: string): void {
    const utf8 = Uint8Array.wrap(encode(text));
    this.bytes.push(<u8>QUOTE);
    for (let i = 0; i < utf8.length; i++) {
      const byte = <i32>unchecked(utf8[i]);
      if (byte == QUOTE) this.ascii('\\"');
      else if (byte == BACKSLASH) this.ascii("\\\\");
      else if (byte == NEWLINE) this.ascii("\\n");
      else if (byte < SPACE) this.ascii("\\u" + byte.toString(16).padStart(4, "0"));
      else this.bytes.push(<u8>byte);
    }
    this.bytes.push(<u8>QUOTE);
  }

  finish(): ArrayBuffer {
    const text = new ArrayBuffer(this.bytes.length);
    memory.copy(changetype<usize>(text), this.bytes.dataStart, this.bytes.length);
    return text;
  }
}

class Parser {
  private at: i32 = 0;

  constructor(private readonly bytes: Uint8Array) {}

  document(): Json | null {
    const value = this.value(0);
    this.skipSpace();
    return this.at == this.bytes.length ? value : null;
  }

  /** The byte at an index, or -1 past the end. */
  private byte(index: i32): i32 {
    return index < this.bytes.length ? <i32>unchecked(this.bytes[index]) : -1;
  }

  private skipSpace(): void {
    for (let b = this.byte(this.at); b == SPACE || b == NEWLINE || b == 0x09 || b == 0x0d; ) b = this.byte(++this.at);
  }

  private eat(token: string): bool {
    for (let i = 0; i < token.length; i++) {
      if (this.byte(this.at + i) != token.charCodeAt(i)) return false;
    }
    this.at += token.length;
    return true;
  }

  private next(token: string): bool {
    this.skipSpace();
    return this.eat(token);
  }

  private value(depth: i32): Json | null {
    if (this.next('"')) {
      const text = this.restOfString();
      return text != null ? new Json(Kind.String, text) : null;
    }
    if (this.eat("{")) return this.restOfList(Json.object(), "}", depth + 1);
    if (this.eat("[")) return this.restOfList(Json.array(), "]", depth + 1);
    if (this.eat("true")) return Json.from(true);
    if (this.eat("false")) return Json.from(false);
    return this.eat("null") ? absent : this.number();
  }

  private restOfList(list: Json, close: string, depth: i32): Json | null {
    if (depth > MAX_DEPTH) return null;
    while (!this.next(close)) {
      if (list.items.length > 0 && !this.eat(",")) return null;
      if (list.kind == Kind.Object) {
        const key = this.next('"') ? this.restOfString() : null;
        if (key == null || !this.next(":")) return null;
        list.keys.push(key);
      }
      const item = this.value(depth);
      if (!item) return null;
      list.items.push(item);
    }
    return list;
  }

  private number(): Json | null {
    const start = this.at;
    this.eat("-");
    if (!this.eat("0") && !this.digits()) return null;
    if (this.eat(".") && !this.digits()) return null;
    if (this.eat("e") || this.eat("E")) {
      if (!this.eat("+")) this.eat("-");
      if (!this.digits()) return null;
    }
    return new Json(Kind.Number, String.UTF8.decodeUnsafe(this.bytes.dataStart + start, this.at - start));
  }

  private digits(): bool {
    const start = this.at;
    while (<u32>(this.byte(this.at) - 0x30) < 10) this.at++;
    return this.at > start;
  }

  private restOfString(): string | null {
    // No byte gives more than one code unit, so the distance to the closing quote is room enough.
    let end = this.at;
    for (let b = this.byte(end); b != QUOTE; b = this.byte(end)) {
      if (b < SPACE) return null;
      end += b == BACKSLASH ? 2 : 1;
    }
    const text = __new((end - this.at) << 1, idof<string>());
    let size: usize = 0;
    while (this.at < end) {
      const b = <i32>unchecked(this.bytes[this.at++]);
      let point = b == BACKSLASH ? this.restOfEscape() : b < 0x80 ? b : this.restOfUTF8(b);
      if (point < 0) return null;
      if (point > 0xffff) {
        store<u16>(text + size, 0xd7c0 + (point >> 10));
        size += 2;
        point = 0xdc00 | (point & 0x3ff);
      }
      store<u16>(text + size, point);
      size += 2;
    }
    this.at++;
    return changetype<string>(__renew(text, size));
  }

  // String.UTF8.decode would let a stray lead byte swallow the characters after it.
  private restOfUTF8(lead: i32): i32 {
    const more = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : lead >= 0xc2 ? 1 : 0;
    let point = lead & (0x3f >> more);
    for (let i = 0; i < more; i++) {
      const b = this.byte(this.at + i);
      if ((b & 0xc0) != 0x80) return REPLACEMENT;
      point = (point << 6) | (b & 0x3f);
    }
    const least = more == 3 ? 0x10000 : more == 2 ? 0x800 : 0x80;
    if (point < least || point > 0x10ffff || point >> 11 == 0x1b) return REPLACEMENT;
    this.at += more;
    return point;
  }

  private restOfEscape(): i32 {
    if (!this.eat("u")) {
      const letter = this.byte(this.at++);
      for (let i = 0; i < 8; i++) {
        if ('"\\/bfnrt'.charCodeAt(i) == letter) return '"\\/\b\f\n\r\t'.charCodeAt(i);
      }
      return -1;
    }
    const unit = this.hex();
    if (unit < 0xd800 || unit > 0xdfff) return unit;
    const after = this.at;
    const low = unit < 0xdc00 && this.eat("\\u") ? this.hex() : -1;
    if (low >= 0xdc00 && low <= 0xdfff) return 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
    this.at = after;
    return REPLACEMENT;
  }

  private hex(): i32 {
    let unit = 0;
    for (let i = 0; i < 4; i++) {
      const b = this.byte(this.at++);
      if (<u32>(b - 0x30) < 10) unit = (unit << 4) | (b - 0x30);
      else if (<u32>((b | 0x20) - 0x61) < 6) unit = (unit << 4) | ((b | 0x20) - 0x57);
      else return -1;
    }
    return unit;
  }
}
