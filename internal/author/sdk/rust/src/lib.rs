//! Write a wasmhooks hook in Rust.
//!
//! ```ignore
//! use wasmhooks::{Event, Result, Verdict};
//!
//! wasmhooks::hook!(judge);
//!
//! fn judge(event: &Event) -> Result<Verdict> {
//!     if event.command().starts_with("sudo ") {
//!         return Ok(Verdict::block("Run it without sudo."));
//!     }
//!     Ok(Verdict::pass())
//! }
//! ```
//!
//! Every call starts from the memory that initialisation left, so nothing that a call changes
//! reaches the next. Use [`host::set`] to remember something.

pub mod host;
mod json;
#[doc(hidden)]
pub mod runtime;
mod types;
mod verdict;

pub use json::Json;
pub use types::*;
pub use verdict::{Decision, Verdict};

/// Any error. One that a hook returns is a failure of the hook, and its text is the reason.
pub type Error = Box<dyn std::error::Error>;

/// The result of a hook or a host call.
pub type Result<T> = std::result::Result<T, Error>;

impl Event {
    /// The command of a `Bash` call, or "".
    pub fn command(&self) -> &str {
        self.tool_input["command"].as_str().unwrap_or_default()
    }

    /// The path that a file tool was given, or "". `real_path` is where it leads.
    pub fn file_path(&self) -> &str {
        self.tool_input["file_path"].as_str().unwrap_or_default()
    }
}

/// Exports a hook.
///
/// `hook!(judge)` takes a `fn(&Event) -> Result<Verdict>`.
///
/// `hook!(Settings, setup, judge)` also takes a `fn(&Json) -> Result<Settings>`, which gets the
/// hook's config table once, when the module loads. `judge` is then a
/// `fn(&Settings, &Event) -> Result<Verdict>`.
#[macro_export]
macro_rules! hook {
    ($judge:expr) => {
        $crate::hook!((), |_| Ok(()), |_, event| $judge(event));
    };
    ($settings:ty, $setup:expr, $judge:expr) => {
        const _: () = {
            thread_local! {
                static SETTINGS: $settings = $crate::runtime::setup($setup);
            }

            #[no_mangle]
            extern "C" fn _initialize() {
                SETTINGS.with(|_| ());
            }

            #[no_mangle]
            extern "C" fn wasmhooks_v1(event_len: usize) {
                SETTINGS.with(|settings| $crate::runtime::judge(settings, event_len, $judge));
            }
        };
    };
}
