// JSON values.
//
// Strings are UTF-8. U+0000 is held as the two bytes C0 80, so that it cannot end a string early
// and hide what follows; it is written out as U+0000 again.
#ifndef WASMHOOKS_JSON_H
#define WASMHOOKS_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { WH_NULL, WH_BOOL, WH_NUMBER, WH_STRING, WH_ARRAY, WH_OBJECT } wh_kind;

typedef struct wh_json {
  wh_kind kind;
  // A string's text, or a number or a bool as it was written.
  const char *literal;
  // An array's items, or an object's values beside its keys.
  size_t count;
  struct wh_json **items;
  const char **keys;
} wh_json;

// wh_json_parse returns NULL for text that is not JSON.
wh_json *wh_json_parse(const char *text);
// wh_json_parse_in_place saves the copy: it overwrites text, and the result points into it.
wh_json *wh_json_parse_in_place(char *text);
const char *wh_json_encode(const wh_json *json);

// wh_json_get returns a member, or JSON's null. Of two with one key, the last counts.
wh_json *wh_json_get(const wh_json *object, const char *key);
// wh_json_text returns a string's text and "" for null. Another kind of value gives its JSON, so
// that a search misses nothing.
const char *wh_json_text(const wh_json *json);
// These return 0 or false for another kind of value.
int64_t wh_json_int(const wh_json *json);
double wh_json_double(const wh_json *json);
bool wh_json_bool(const wh_json *json);

// wh_json_new makes a null, or an empty array or object.
wh_json *wh_json_new(wh_kind kind);
wh_json *wh_json_new_string(const char *text);
wh_json *wh_json_new_int(int64_t number);
wh_json *wh_json_new_double(double number);
wh_json *wh_json_new_bool(bool value);
// These change their first argument and return it.
wh_json *wh_json_set(wh_json *object, const char *key, wh_json *value);
wh_json *wh_json_push(wh_json *array, wh_json *value);

#endif
