#!/bin/bash
# The least that a shell hook can do: jq is its only child.
command=$(jq -r '.tool_input.command // empty')
if [[ $command =~ rm\ -rf|git\ reset\ --hard|git\ push.*--force ]]; then
  echo "That command loses work." >&2
  exit 2
fi
