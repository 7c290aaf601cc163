//! This hook blocks shell commands that hold a forbidden phrase.

use wasmhooks::{Event, Json, Result, Verdict};

wasmhooks::hook!(Settings, setup, judge);

struct Settings {
    phrases: Vec<String>,
}

/// Runs once, when the module loads.
fn setup(config: &Json) -> Result<Settings> {
    let phrases = match &config["phrases"] {
        Json::Null => vec!["git push --force".to_owned()],
        list => list.items().iter().filter_map(Json::as_str).map(String::from).collect(),
    };
    Ok(Settings { phrases })
}

/// Runs for each event, always from the memory that `setup` left.
fn judge(settings: &Settings, event: &Event) -> Result<Verdict> {
    let command = event.command();
    Ok(match settings.phrases.iter().find(|phrase| command.contains(*phrase)) {
        Some(phrase) => Verdict::block(format!("{phrase} is not allowed here. Ask the user to run it.")),
        None => Verdict::pass(),
    })
}
