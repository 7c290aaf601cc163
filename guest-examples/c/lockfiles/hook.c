// Keeps the model from editing lock files by hand, and tells it which command writes each.

#include <string.h>

#include "wasmhooks.h"

static const struct {
  const char *file, *command;
} lockfiles[] = {
    {"Cargo.lock", "cargo update"},
    {"go.sum", "go mod tidy"},
    {"package-lock.json", "npm install"},
    {"uv.lock", "uv lock"},
};

wh_verdict wh_judge(const wh_event *event) {
  const char *path = *event->real_path ? event->real_path : wh_file_path(event);
  const char *name = path;
  for (const char *at = path; *at; at++) {
    if (*at == '/' || *at == '\\') name = at + 1;
  }
  for (size_t i = 0; i < sizeof lockfiles / sizeof *lockfiles; i++) {
    if (strcmp(name, lockfiles[i].file) == 0) {
      return wh_block(wh_format("%s is generated. Run `%s` instead.", name, lockfiles[i].command));
    }
  }
  return wh_pass();
}
