#!/bin/bash
# The usual shell hook: one call of jq and one pattern.
command=$(jq -r '.tool_input.command // empty')
if [[ $command =~ rm\ -rf|git\ reset\ --hard|git\ push.*--force ]]; then
  echo "That command loses work." >&2
  exit 2
fi
