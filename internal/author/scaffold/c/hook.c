// This hook blocks shell commands that hold a forbidden phrase.

#include <string.h>

#include "wasmhooks.h"

static const wh_json *phrases;

// wh_setup runs once, when the module loads.
void wh_setup(const wh_json *config) {
  phrases = wh_json_get(config, "phrases");
  if (phrases->kind == WH_NULL) phrases = wh_json_parse("[\"git push --force\"]");
}

// wh_judge runs for each event, always from the memory that wh_setup left.
wh_verdict wh_judge(const wh_event *event) {
  const char *command = wh_command(event);
  for (size_t i = 0; i < phrases->count; i++) {
    const char *phrase = wh_json_text(phrases->items[i]);
    if (strstr(command, phrase)) {
      return wh_block(wh_format("%s is not allowed here. Ask the user to run it.", phrase));
    }
  }
  return wh_pass();
}
