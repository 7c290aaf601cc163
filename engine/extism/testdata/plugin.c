// A plug-in with one export for each thing that Extism offers. Build it with:
// clang --target=wasm32 -Os -nostdlib -Wl,--no-entry,--strip-all -o plugin.wasm plugin.c
typedef unsigned long long block;
#define EXTISM(name) __attribute__((import_module("extism:host/env"), import_name(#name))) name
#define EXPORT(name) __attribute__((export_name(#name))) int name(void)

block EXTISM(alloc)(block);
block EXTISM(length)(block);
block EXTISM(input_length)(void);
block EXTISM(config_get)(block);
block EXTISM(var_get)(block);
block EXTISM(http_request)(block, block);
block EXTISM(http_headers)(void);
int EXTISM(input_load_u8)(block);
int EXTISM(load_u8)(block);
int EXTISM(http_status_code)(void);
void EXTISM(store_u8)(block, int);
void EXTISM(output_set)(block, block);
void EXTISM(var_set)(block, block);
void EXTISM(log_warn)(block);
void EXTISM(error_set)(block);
__attribute__((import_module("extism:host/env"), import_name("free"))) void release(block);

static block text(const char *s) {
  int n = 0;
  while (((volatile const char *)s)[n]) n++;
  block b = alloc(n);
  for (int i = 0; i < n; i++) store_u8(b + i, s[i]);
  return b;
}

static block input(void) {
  block n = input_length(), b = alloc(n);
  for (block i = 0; i < n; i++) store_u8(b + i, input_load_u8(i));
  return b;
}

static int answer(block b) {
  output_set(b, length(b));
  return 0;
}

__attribute__((export_name("_initialize"))) void initialize(void) { var_set(text("v"), text("initial")); }

EXPORT(hook) { return answer(input()); }
EXPORT(setting) { return answer(config_get(input())); }

// Answers with the variable, and sets it to the input.
EXPORT(swap) {
  block old = var_get(text("v"));
  var_set(text("v"), input());
  return answer(old);
}

EXPORT(fetch) {
  log_warn(text("fetching"));
  block body = http_request(input(), text("ping"));
  return http_status_code() == 201 ? answer(body) : answer(http_headers());
}

EXPORT(complain) {
  error_set(input());
  return 0;
}

// Fails if a new block holds anything, then fills it.
EXPORT(leftovers) {
  block b = alloc(100000);
  for (int i = 0; i < 100000; i += 1000) {
    if (load_u8(b + i)) return 1;
    store_u8(b + i, 1);
  }
  return 0;
}

EXPORT(churn) {
  for (int i = 0; i < 100000; i++) release(alloc(1 + i % 100));
  return 0;
}

EXPORT(hoard) {
  while (alloc(1 << 20)) {}
  return 1;
}

EXPORT(crumbs) { for (;;) alloc(1); }
EXPORT(spin) { for (;;) input_length(); }
