#!/bin/sh
# Usage: make.sh AGENT OUT, with the released binary and an absolute folder. It needs python3, curl,
# sqlite3, pg_dump and an empty database in POSTGRES_URL. /tmp/project and /tmp/home must not exist.
set -eu
agent=$1 out=$2
mkdir /tmp/project /tmp/home
cd /tmp/project
export HOME=/tmp/home AGENT_HOME=/tmp/home AGENT_RESIDENT=off AGENT_MODEL=script:replies TOKEN=the-old-token

python3 -c '
from http.server import *
class Down(BaseHTTPRequestHandler):
    def do_POST(self): self.send_error(503)
HTTPServer(("127.0.0.1", 18751), Down).serve_forever()' 2>/dev/null &
receiver=$!
trap 'kill $receiver ${server:-} || true; rm -rf /tmp/project /tmp/home' EXIT
down=http://127.0.0.1:18751

# A user: two conversations, a goal, state, a log, a trusted project and waiting events.
cp "$out/project.toml" agent.toml
sed "s|RECEIVER|$down|; s|COMMAND|sleep 60|" "$out/user.toml" >/tmp/home/agent.toml
printf '%s\n' '{"tool_calls":[{"name":"Read","input":{"file_path":"replies"}}]}' '{"text":"Done."}' >replies
"$agent" trust </dev/null
"$agent" log limits --age 36500d --outbox-age 36500d
"$agent" -p first --conversation chat
"$agent" -p second --conversation chat
"$agent" goal set "Write a poem" --turns 1 --gate false --conversation poem || true
echo '{"hook_event_name":"SessionEnd","session_id":"s","cwd":"/tmp/project"}' |
	AGENT_TOKEN=the-old-token "$agent" hook --host claude-code --server $down
sqlite3 /tmp/home/agent.db "VACUUM INTO '$out/agent.db'"
cp /tmp/home/trust/*.json "$out"

# A server: two tenants, each with tokens, a secret, hooks, state, a log and a waiting event.
serve() {
	export AGENT_DATABASE=$1
	rm -f /tmp/home/agent.toml
	"$agent" serve --listen 127.0.0.1:18750 &
	server=$!
	api() { curl -fsS --retry 10 --retry-connrefused -H "Authorization: Bearer $token" "http://127.0.0.1:18750$@"; }
	until curl -fs http://127.0.0.1:18750/readyz; do sleep 0.2; done
	for tenant in acme globex; do
		token=$("$agent" tenant add $tenant --http "*" --http $down)
		echo "$2 $tenant $token" >>"$out/tokens.txt"
		sleep 2
		api /v1/secrets/URL -X PUT -d $down/$tenant
		digest=$(api /v1/modules --data-binary "@$out/../parrot.wasm" | grep -o 'sha256:[0-9a-f]*')
		api /v1/hooks/own -X PUT -d '{"module":"'"$digest"'","events":["PreToolUse"],
			"config":{"decision":"block","reason":"'$tenant' says no"}}'
		api /v1/hooks/budget -X PUT -d '{"module":"builtin:budget","grant":{"state":true}}'
		api /v1/hooks/webhook -X PUT -d '{"module":"builtin:webhook","events":["UserPromptSubmit"],
			"grant":{"http":["{{URL}}"],"secrets":{"URL":{}}}}'
		api /v1/events -d '{"hook_event_name":"PreToolUse","session_id":"s","tool_name":"Bash","tool_input":{"command":"ls"}}'
		api /v1/events -d '{"hook_event_name":"UserPromptSubmit","prompt":"for '$tenant'"}'
	done
	kill $server
	wait $server
	server=
}
serve /tmp/home/server.db sqlite
sqlite3 /tmp/home/server.db "VACUUM INTO '$out/server.db'"
serve "$POSTGRES_URL" postgres
pg_dump --no-owner --no-privileges --inserts "$POSTGRES_URL" | grep -v '^\\\|^--' | cat -s >"$out/server.sql"
