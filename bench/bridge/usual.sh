#!/bin/bash
# The same rule as such hooks are usually written: the input is kept, for more fields than one.
input=$(cat)
command=$(echo "$input" | jq -r '.tool_input.command // empty')
if [[ $command =~ rm\ -rf|git\ reset\ --hard|git\ push.*--force ]]; then
  echo "That command loses work." >&2
  exit 2
fi
