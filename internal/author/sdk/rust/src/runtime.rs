//! The module's imports, and what the `hook!` macro calls.

use crate::json::FromJson;
use crate::{host, Event, Json, Result, Verdict};

#[link(wasm_import_module = "wasmhooks")]
extern "C" {
    #[link_name = "read"]
    fn host_read(to: *mut u8);
    #[link_name = "write"]
    fn host_write(verdict: *const u8, len: usize);
    #[link_name = "call"]
    fn host_call(request: *const u8, len: usize) -> usize;
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
extern "C" {
    fn fd_write(fd: u32, pieces: *const [usize; 2], count: usize, written: *mut usize) -> u32;
    fn clock_time_get(clock: u32, precision: u64, nanos: *mut u64) -> u32;
}

pub fn setup<S>(setup: impl FnOnce(&Json) -> Result<S>) -> S {
    // This target's own stderr goes nowhere.
    std::panic::set_hook(Box::new(|panic| {
        let payload = panic.payload();
        let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let place = panic.location().map(|place| format!(" at {place}"));
        report(&format!("{}{}", message.unwrap_or("no message"), place.unwrap_or_default()));
    }));
    host::config().and_then(|config| setup(&config)).unwrap_or_else(|error| fail(error))
}

pub fn judge<S>(settings: &S, event_len: usize, judge: impl FnOnce(&S, &Event) -> Result<Verdict>) {
    let event = Event::from_json(receive(event_len));
    let verdict = judge(settings, &event).unwrap_or_else(|error| fail(error)).into_json().to_string();
    // SAFETY: the host reads exactly these bytes.
    unsafe { host_write(verdict.as_ptr(), verdict.len()) };
    // The host resets the memory, so freeing it is wasted work.
    std::mem::forget(event);
}

pub(crate) fn exchange(request: &Json) -> Json {
    let text = request.to_string();
    // SAFETY: the host reads exactly these bytes.
    receive(unsafe { host_call(text.as_ptr(), text.len()) })
}

pub(crate) fn unix_nanos() -> u64 {
    let mut nanos = 0;
    // SAFETY: the host writes one u64.
    unsafe { clock_time_get(0, 1, &mut nanos) };
    nanos
}

fn receive(len: usize) -> Json {
    let mut message = vec![0; len];
    // SAFETY: len is the length of the pending message.
    unsafe { host_read(message.as_mut_ptr()) };
    String::from_utf8_lossy(&message).parse().unwrap_or_else(|error| fail(error))
}

fn fail(error: crate::Error) -> ! {
    report(&error.to_string());
    std::process::abort()
}

fn report(message: &str) {
    let line = format!("panic: {message}\n");
    // SAFETY: the one piece points at line, which outlives the call.
    unsafe { fd_write(2, &[line.as_ptr() as usize, line.len()], 1, &mut 0) };
}
