#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "wasmhooks.h"

enum { MAX_DEPTH = 512, REPLACEMENT = 0xFFFD };

static wh_json *literal(wh_kind kind, const char *text) {
  wh_json *json = wh_alloc(1, sizeof *json);
  *json = (wh_json){.kind = kind, .literal = text};
  return json;
}

wh_json *wh_json_new(wh_kind kind) { return literal(kind, ""); }
wh_json *wh_json_new_string(const char *text) { return literal(WH_STRING, text ? text : ""); }
wh_json *wh_json_new_int(int64_t number) { return literal(WH_NUMBER, wh_format("%" PRId64, number)); }
wh_json *wh_json_new_bool(bool value) { return literal(WH_BOOL, value ? "true" : "false"); }

wh_json *wh_json_new_double(double number) {
  return isfinite(number) ? literal(WH_NUMBER, wh_format("%.17g", number)) : wh_json_new(WH_NULL);
}

static void *grow(void *block, size_t size) {
  block = realloc(block, size);
  if (!block) wh_panic("out of memory");
  return block;
}

// append doubles the room whenever the count reaches a power of two.
static wh_json *append(wh_json *list, const char *key, wh_json *value) {
  if ((list->count & (list->count - 1)) == 0) {
    size_t room = list->count ? list->count * 2 : 1;
    list->items = grow(list->items, room * sizeof *list->items);
    if (key) list->keys = grow(list->keys, room * sizeof *list->keys);
  }
  if (key) list->keys[list->count] = key;
  list->items[list->count++] = value ? value : wh_json_new(WH_NULL);
  return list;
}

wh_json *wh_json_push(wh_json *array, wh_json *value) {
  if (array->kind != WH_ARRAY) wh_panic("wh_json_push needs an array");
  return append(array, NULL, value);
}

wh_json *wh_json_set(wh_json *object, const char *key, wh_json *value) {
  if (object->kind != WH_OBJECT) wh_panic("wh_json_set needs an object");
  size_t kept = 0;
  for (size_t i = 0; i < object->count; i++) {
    if (strcmp(object->keys[i], key) == 0) continue;
    object->keys[kept] = object->keys[i];
    object->items[kept++] = object->items[i];
  }
  object->count = kept;
  return append(object, key, value);
}

wh_json *wh_json_get(const wh_json *object, const char *key) {
  static wh_json absent = {.literal = ""};
  for (size_t i = object->kind == WH_OBJECT ? object->count : 0; i-- > 0;) {
    if (object->keys[i][0] == key[0] && strcmp(object->keys[i], key) == 0) return object->items[i];
  }
  return &absent;
}

const char *wh_json_text(const wh_json *json) { return json->kind < WH_ARRAY ? json->literal : wh_json_encode(json); }
double wh_json_double(const wh_json *json) { return json->kind == WH_NUMBER ? strtod(json->literal, NULL) : 0; }
bool wh_json_bool(const wh_json *json) { return json->kind == WH_BOOL && json->literal[0] == 't'; }

int64_t wh_json_int(const wh_json *json) {
  if (json->kind != WH_NUMBER) return 0;
  if (!strpbrk(json->literal, "eE")) return strtoll(json->literal, NULL, 10);
  double number = wh_json_double(json);
  return number >= 0x1p63 ? INT64_MAX : number <= -0x1p63 ? INT64_MIN : (int64_t)number;
}

// Writing takes two passes: one without a buffer, to measure, and one to fill it.
typedef struct {
  char *to;
  size_t length;
} writer;

static void put_byte(writer *out, char byte) {
  if (out->to) out->to[out->length] = byte;
  out->length++;
}

static void put(writer *out, const char *text) {
  while (*text) put_byte(out, *text++);
}

static void put_quoted(writer *out, const char *text) {
  put_byte(out, '"');
  for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
    if (at[0] == 0xC0 && at[1] == 0x80) {
      put(out, "\\u0000");
      at++;
    } else if (*at == '"' || *at == '\\' || *at == '\n') {
      put_byte(out, '\\');
      put_byte(out, *at == '\n' ? 'n' : (char)*at);
    } else if (*at < ' ') {
      put(out, *at < 16 ? "\\u000" : "\\u001");
      put_byte(out, "0123456789abcdef"[*at % 16]);
    } else {
      put_byte(out, (char)*at);
    }
  }
  put_byte(out, '"');
}

static void put_value(writer *out, const wh_json *json) {
  if (json->kind == WH_STRING) {
    put_quoted(out, json->literal);
  } else if (json->kind < WH_STRING) {
    put(out, json->kind == WH_NULL ? "null" : json->literal);
  } else {
    bool object = json->kind == WH_OBJECT;
    put_byte(out, object ? '{' : '[');
    for (size_t i = 0; i < json->count; i++) {
      if (i > 0) put_byte(out, ',');
      if (object) {
        put_quoted(out, json->keys[i]);
        put_byte(out, ':');
      }
      put_value(out, json->items[i]);
    }
    put_byte(out, object ? '}' : ']');
  }
}

const char *wh_json_encode(const wh_json *json) {
  writer measure = {0};
  put_value(&measure, json);
  writer out = {.to = wh_alloc(measure.length + 1, 1)};
  put_value(&out, json);
  return out.to;
}

// Each reading function moves *at past what it read, and fails with NULL, false or -1.
static bool eat(char **at, const char *token) {
  char *end = *at;
  while (*token) {
    if (*end++ != *token++) return false;
  }
  *at = end;
  return true;
}

static bool next(char **at, const char *token) {
  while (**at == ' ' || **at == '\n' || **at == '\t' || **at == '\r') ++*at;
  return eat(at, token);
}

static int read_hex(char **at) {
  int unit = 0;
  for (int i = 0; i < 4; i++, ++*at) {
    int lower = **at | 0x20;
    if (**at >= '0' && **at <= '9') unit = unit * 16 + (**at - '0');
    else if (lower >= 'a' && lower <= 'f') unit = unit * 16 + (lower - 'a' + 10);
    else return -1;
  }
  return unit;
}

static int read_escape(char **at) {
  if (!eat(at, "u")) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = **at ? strchr(letters, *(*at)++) : NULL;
    return letter ? meanings[letter - letters] : -1;
  }
  int unit = read_hex(at);
  if (unit < 0xD800 || unit > 0xDFFF) return unit;
  char *after = *at;
  int low = unit < 0xDC00 && eat(&after, "\\u") ? read_hex(&after) : -1;
  if (low < 0xDC00 || low > 0xDFFF) return REPLACEMENT;
  *at = after;
  return 0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00);
}

static char *put_utf8(char *to, int point) {
  int more = point >= 0x10000 ? 3 : point >= 0x800 ? 2 : point >= 0x80 || point == 0 ? 1 : 0;
  *to++ = (char)("\x00\xC0\xE0\xF0"[more] | point >> (6 * more));
  while (more-- > 0) *to++ = (char)(0x80 | (point >> (6 * more) & 0x3F));
  return to;
}

// read_string decodes over its input, since no escape is shorter than what it stands for.
static const char *read_string(char **at) {
  char *start = *at, *to = start, *from = start;
  while (*from != '"') {
    if ((unsigned char)*from < ' ') return NULL;
    if (*from != '\\') {
      *to++ = *from++;
      continue;
    }
    *at = from + 1;
    int point = read_escape(at);
    if (point < 0) return NULL;
    to = put_utf8(to, point);
    from = *at;
  }
  *at = from + 1;
  *to = '\0';
  return start;
}

static bool read_digits(char **at) {
  char *start = *at;
  while (**at >= '0' && **at <= '9') ++*at;
  return *at > start;
}

static wh_json *read_number(char **at) {
  char *start = *at;
  eat(at, "-");
  if (!eat(at, "0") && !read_digits(at)) return NULL;
  if (eat(at, ".") && !read_digits(at)) return NULL;
  if (eat(at, "e") || eat(at, "E")) {
    if (!eat(at, "+")) eat(at, "-");
    if (!read_digits(at)) return NULL;
  }
  size_t length = (size_t)(*at - start);
  return literal(WH_NUMBER, memcpy(wh_alloc(length + 1, 1), start, length));
}

static wh_json *read_value(char **at, int depth);

static wh_json *read_list(char **at, wh_kind kind, int depth) {
  if (depth > MAX_DEPTH) return NULL;
  wh_json *list = wh_json_new(kind);
  while (!next(at, kind == WH_OBJECT ? "}" : "]")) {
    if (list->count > 0 && !eat(at, ",")) return NULL;
    const char *key = NULL;
    if (kind == WH_OBJECT && !(next(at, "\"") && (key = read_string(at)) && next(at, ":"))) return NULL;
    wh_json *value = read_value(at, depth);
    if (!value) return NULL;
    append(list, key, value);
  }
  return list;
}

static wh_json *read_value(char **at, int depth) {
  if (next(at, "\"")) {
    const char *text = read_string(at);
    return text ? wh_json_new_string(text) : NULL;
  }
  if (eat(at, "{")) return read_list(at, WH_OBJECT, depth + 1);
  if (eat(at, "[")) return read_list(at, WH_ARRAY, depth + 1);
  if (eat(at, "true")) return wh_json_new_bool(true);
  if (eat(at, "false")) return wh_json_new_bool(false);
  return eat(at, "null") ? wh_json_new(WH_NULL) : read_number(at);
}

wh_json *wh_json_parse_in_place(char *text) {
  wh_json *json = read_value(&text, 0);
  return json && next(&text, "") && *text == '\0' ? json : NULL;
}

wh_json *wh_json_parse(const char *text) { return wh_json_parse_in_place(wh_format("%s", text)); }
