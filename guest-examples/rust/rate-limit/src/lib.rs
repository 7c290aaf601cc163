//! Caps how often a session may call each MCP tool in a minute.

use std::time::Duration;

use wasmhooks::{host, Event, Json, Result, Verdict};

wasmhooks::hook!(i64, setup, judge);

fn setup(config: &Json) -> Result<i64> {
    Ok(config["per_minute"].as_i64().unwrap_or(30))
}

fn judge(per_minute: &i64, event: &Event) -> Result<Verdict> {
    let Event { session_id, tool_name, .. } = event;
    let calls = host::add(&format!("{session_id} {tool_name}"), 1, Some(Duration::from_secs(60)))?;
    if calls > *per_minute {
        return Ok(Verdict::block(format!("{tool_name} is over its limit of {per_minute} a minute. Work with the results so far.")));
    }
    Ok(Verdict::pass())
}
