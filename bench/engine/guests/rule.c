// A small rule that blocks a forced push: a native guest, or with -DPLUGIN an Extism plug-in.
#define IMPORT(module, name) __attribute__((import_module(module), import_name(#name))) name

static char event[66 << 10];
static const char verdict[] = "{\"decision\":\"block\",\"reason\":\"no forced pushes\"}";

// after returns the place after the first word in event[from:to], or -1.
static int after(const char *word, int from, int to) {
  for (int at = from; at < to; at++) {
    int n = 0;
    while (word[n] && at + n < to && event[at + n] == word[n]) n++;
    if (!word[n]) return at + n;
  }
  return -1;
}

static int blocks(int length) {
  int start = after("\"command\":\"", 0, length);
  if (start < 0) return 0;
  int end = after("\"", start, length), push = after("git push", start, end);
  return push >= 0 && after("--force", push, end) >= 0;
}

#ifdef PLUGIN
typedef unsigned long long u64;
#define ENV "extism:host/env"
u64 IMPORT(ENV, input_length)(void);
u64 IMPORT(ENV, input_load_u64)(u64);
int IMPORT(ENV, input_load_u8)(u64);
u64 IMPORT(ENV, alloc)(u64);
void IMPORT(ENV, store_u64)(u64, u64);
void IMPORT(ENV, store_u8)(u64, int);
void IMPORT(ENV, output_set)(u64, u64);

// It moves words and then the odd bytes, as Extism's own PDKs do.
__attribute__((export_name("hook"))) int hook(void) {
  int length = input_length(), at = 0;
  if (length > sizeof event) __builtin_trap();
  for (; at + 8 <= length; at += 8) *(u64 *)(event + at) = input_load_u64(at);
  for (; at < length; at++) event[at] = input_load_u8(at);
  if (!blocks(length)) return 0;
  int size = sizeof verdict - 1;
  u64 block = alloc(size);
  for (at = 0; at + 8 <= size; at += 8) store_u64(block + at, *(u64 *)(verdict + at));
  for (; at < size; at++) store_u8(block + at, verdict[at]);
  output_set(block, size);
  return 0;
}
#else
void IMPORT("wasmhooks", read)(char *);
void IMPORT("wasmhooks", write)(const char *, int);

__attribute__((export_name("wasmhooks_v1"))) void hook(int length) {
  if (length > sizeof event) __builtin_trap();
  read(event);
  if (blocks(length)) write(verdict, sizeof verdict - 1);
}
#endif
