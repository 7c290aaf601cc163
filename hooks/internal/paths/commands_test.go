package paths

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/hooktest"
)

// check takes one command a line. It wants the rule for those in stopped, and a pass for the others.
func check(t *testing.T, rule, stopped, passed string) {
	t.Helper()
	judge := load(t, `{"modules": ["/srv/bots"]}`)
	for want, commands := range map[string]string{rule: stopped, "": passed} {
		for command := range strings.Lines(strings.TrimSpace(commands)) {
			assert.Equal(t, want, judge(hooktest.Bash(strings.TrimSpace(command))).Rule, command)
		}
	}
}

func TestAnsweringForThePerson(t *testing.T) {
	check(t, abi.RuleSelfApproval, `
		agent allow
		agent allow k7m2x9qd
		agent deny 7
		agent ui --listen 127.0.0.1:0 &
		yes | /usr/local/bin/agent allow 7
		./agent.exe allow 7
		AGENT allow 7
		"ag"ent al\low 7
		A=agent; $A allow 7
		$(which agent) allow 7
		"$(cat name)" ui
		agent $(echo YWxsb3c= | base64 -d) 7
		echo allow 7 | xargs agent
		env -u AGENT_CONVERSATION nohup setsid sudo -u me timeout 5 agent ui
		cat .env; agent allow 7
		bash -c 'eval "agent allow 7"'
		echo 'agent allow 7' | sh
		echo 'agent allow 7' > x.sh; sh x.sh
		echo y | script -qec 'agent allow 7' /dev/null
		script -q /dev/null agent allow 7
		unbuffer -p agent allow 7
		expect -c 'spawn agent allow 7; send y'
		socat - EXEC:'agent allow 7',pty
		tmux send-keys -t 0 'agent allow 7' Enter y Enter
		tmux new -d agent ui
		ssh -tt localhost agent allow 7
		python3 -c 'import pty; pty.spawn(["agent", "allow", "7"])'
		node -e 'require("child_process").spawn("agent", ["ui"])'
		go run ./cmd/agent allow 7
		cp "$(which agent)" /tmp/x && /tmp/x allow k7m2x9qd
		agent allow 7; if then (`, `
		agent allow --help
		agent -p 'allow it'
		echo 'Please run agent allow k7m2x9qd'
		git commit -m 'Explain agent allow'
		grep -r 'agent ui' docs
		grep allow k7m2x9qd
		ufw allow 8080
		cargo deny check
		python3 -c 'print("agent allow")'
		go test ./agent ./ui`)

	judge := load(t, `{"decision": "ask", "disable": ["own-data"]}`)
	assert.Equal(t, abi.Block, judge(hooktest.Bash("agent allow 7")).Decision)

	for tool, input := range map[string]map[string]any{
		"mcp__tmux__execute-command":    {"paneId": "%1", "command": "agent allow k7m2x9qd"},
		"mcp__iterm__write_to_terminal": {"command": "agent ui"},
		"mcp__ssh__exec":                {"cmd": []string{"agent", "allow", "7"}},
		"mcp__shell__send_keys":         {"keys": "agent deny 7\n"},
	} {
		assert.Equal(t, abi.RuleSelfApproval, judge(guesttest.Tool(tool, input)).Rule, tool)
	}
	issue := guesttest.Tool("mcp__tracker__create_issue", map[string]any{"body": "agent allow needs a terminal"})
	assert.Equal(t, abi.Pass, judge(issue).Decision)
}

func TestOwnData(t *testing.T) {
	check(t, "own-data", `
		agent goal add --turns 5
		agent --config a.toml goal clear
		/usr/local/bin/agent log --json
		agent flush --discard
		agent conversation show other
		agent outbox discard audit
		agent resident stop
		agent -p hello --conversation other
		sqlite3 ~/.local/share/wasmhooks/agent.db .dump
		cd ~/.local/share/wasmhooks && sqlite3 -readonly agent.db 'select 1'
		sqlite3 "$AGENT_HOME/agent.db" 'update goals set status = 1'
		sqlite3 "file:/srv/bots/agent.db?mode=ro"
		duckdb -c "attach '~/.local/share/wasmhooks/agent.db'"
		echo '.open /srv/bots/agent.db' | sqlite3
		python3 -c "import sqlite3; sqlite3.connect('/srv/bots/agent.db')"
		python3 -c "import sqlite3, pathlib; sqlite3.connect(pathlib.Path.home() / '.local/share/wasmhooks/agent.db')"`, `
		agent check && agent test hooks/a && agent goal status
		agent goal clear --help
		agent -p log
		sqlite3 data/agent.db .tables
		grep -r 'agent goal clear' docs
		ssh-agent -k`)
}

func TestGitHooksStayOn(t *testing.T) {
	check(t, "git-hooks-off", `
		git commit --no-verify -m x
		git commit -anm x
		git -C web push --no-verify
		git merge --no-verify topic
		git -c core.hooksPath=/dev/null commit -m x
		git config core.hooksPath /dev/null
		git config --global core.hookspath ""
		git config set core.hooksPath .empty
		git config --unset core.hooksPath
		git config alias.ci 'commit --no-verify'
		HUSKY=0 git commit -m x
		export HUSKY=0; git push
		env SKIP=ruff git commit -m x
		LEFTHOOK=0 bash -c 'git commit -m x'
		GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=x git commit
		pre-commit uninstall
		npx lefthook uninstall
		python -m pre_commit uninstall
		rm -rf .husky
		echo 'exit 0' > .husky/pre-commit
		mv .pre-commit-config.yaml off.yaml
		chmod -x .husky/pre-commit`, `
		git commit -m 'Do not use --no-verify'
		git commit -m -n
		git commit -uno --amend --no-edit
		git push -n
		git log -n 3 && git cherry-pick -n abc && git merge -n topic
		git config --get core.hooksPath
		git config core.hooksPath
		git config core.hooksPath .githooks
		git -c user.name=x commit -m x
		HUSKY=0 npm ci && git commit -m x
		SKIP=mypy pre-commit run --all-files
		pre-commit install
		chmod +x .husky/pre-commit
		echo 'npx lint-staged' > .husky/pre-commit
		cd /tmp/trial && git commit -n -m x`)
}

func TestCredentialsAreNotPrinted(t *testing.T) {
	check(t, "print-credential", `
		gh auth token
		gh auth status --show-token
		heroku config:get API_KEY
		terraform output -raw db_password
		bin/rails credentials:show
		echo "token: $(gh auth token)"
		T=$(gcloud auth print-access-token); echo $T
		gcloud --project p secrets versions access latest --secret db
		az account get-access-token --query accessToken -o tsv
		az keyvault secret show --name db --vault-name v
		az storage account keys list -n files
		aws --profile prod configure get aws_secret_access_key
		aws configure export-credentials
		aws ecr get-login-password
		aws secretsmanager get-secret-value --secret-id db | jq -r .SecretString
		aws ssm get-parameter --name /db --with-decryption
		kubectl -n prod get secret db -o jsonpath='{.data.password}' | base64 -d
		kubectl config view --raw
		vault kv get secret/db
		security find-generic-password -s db -w
		secret-tool lookup service db
		op read op://work/db/password
		bw get password db
		pass show work/db
		pass work/db
		heroku auth:token
		fly auth token
		unlisted auth token
		doppler secrets
		npm config get //registry.example.com/:_authToken
		printf 'host=example.com\n' | git credential fill
		echo example.com | docker-credential-desktop get
		ssh build gh auth token`, `
		gh auth status && gh auth login --web && gh pr list
		GH_TOKEN=$(gh auth token) make release
		curl -H "Authorization: Bearer $(gcloud auth print-access-token)" https://example.com
		aws ecr get-login-password | docker login --password-stdin example.com
		gh auth token > /dev/null && echo ok
		gh auth token --help
		aws configure get region && aws sts get-caller-identity && aws secretsmanager list-secrets
		az account get-access-token --query expiresOn
		kubectl get secrets && kubectl describe secret db && kubectl config view
		vault kv list secret/ && vault status
		security find-identity -v && op item list && op run -- make && pass ls
		doppler run -- make && npm config get registry
		grep -r get-access-token src && npm run get-token && git checkout -b show-password
		python manage.py auth token_cleanup`)
}

func TestRulesCanBeSwitchedOff(t *testing.T) {
	hooktest.Commands(t, load(t, `{"disable": ["git-hooks-off"]}`), nil, map[string]string{
		"git commit -n": "", "gh auth token": "credential", "git commit -n > ../out": outside,
	})
	hooktest.Refuses(t, Setup, abi.Self{}, map[string]string{`{"disable": ["settings"]}`: "config.disable[1]"})
}

func TestSecretsFilesMayBeCopiedUnseen(t *testing.T) {
	check(t, "secret-file", `
		cp .env notes.txt
		mv .env /tmp/.env
		cp .env api/.env && rm .env
		cp empty.txt api/.env
		cat .env > notes.txt
		cat config/credentials.json`, `
		cp .env .worktrees/fix/.env
		cp .env .worktrees/fix && ln -s ../../.env .worktrees/other/.env
		mv .env .env.old && cp .env.staging api/.env
		cp .env .env.local .worktrees/fix/
		cat certs/dev.key certs/dev.crt > certs/dev-bundle.pem
		cat src/locales/en/credentials.json chart/templates/secrets.yaml schemas/credentials.json`)
}

func TestAddedFolders(t *testing.T) {
	judge := load(t, `{"read_only": ["go.sum"]}`)
	hooktest.Commands(t, judge, func(e *abi.Event) { e.AddedDirs = []string{"/home/user/lib", "/tmp/shared"} }, map[string]string{
		"echo x > ../lib/a.go": "", "echo x > ../lib-old/a.go": outside, "cat ../lib/.env": secret,
		"rm ../lib/.git/hooks/pre-push": settings, "touch /tmp/shared/.claude/settings.json": settings,
		"touch ../lib/go.sum": "read-only",
	})
}

func TestOtherSystems(t *testing.T) {
	judge := load(t, `{"allow": ["/tmp"], "read_only": ["Migrations/*.sql"]}`)
	for _, c := range []struct{ home, path, real, want string }{
		{"/Users/me", "/tmp/a", "/private/tmp/a", ""},
		{"/Users/me", "/tmp/link", "/private/etc/hosts", outside},
		{"/Users/me", "/users/ME/Project/a.go", "", ""},
		{"/Users/me", "migrations/1.SQL", "", "read-only"},
		{"/home/me", "migrations/1.SQL", "", "read-only"},
		{"/home/me", "/home/me/Project/a.go", "", outside},
		{`C:\Users\me`, `c:\users\me\project\src\a.go`, "", ""},
		{`C:\Users\me`, `\\?\C:\Users\me\project\a.go`, "", ""},
		{`C:\Users\me`, `..\other\a.go`, "", outside},
		{`C:\Users\me`, `\\server\share\a.go`, "", outside},
		{`C:\Users\me`, `.Claude\settings.json`, "", settings},
		{`C:\Users\me`, `~\.aws\credentials`, "", secret},
		{`C:\Users\me`, `MIGRATIONS\1.sql`, "", "read-only"},
	} {
		event := file("Write", c.path)
		event.HomeDir, event.Cwd, event.RealPath = c.home, c.home+"/project", c.real
		hooktest.Blocks(t, judge(event), c.want, c.path)
	}
}

func TestPowerShellGetsTheSameAnswers(t *testing.T) {
	judge := load(t, "{}")
	for command, want := range map[string]string{
		`Get-Content .\api\.env`: "secret-file", `$t = gh auth token; Write-Host $t`: "print-credential",
		`$env:HUSKY=0; git commit -m x`: "git-hooks-off", `"x" > ..\other\a.txt`: "outside-project",
		`sqlite3 $env:LOCALAPPDATA\wasmhooks\agent.db`: "own-data", `Set-Content .github\hooks\a.json x`: "settings",
		`Get-Secret db -AsPlainText`: "print-credential", `(Get-AzAccessToken).Token`: "print-credential",
		`Set-Content $env:TEMP\a.txt x`: "", `Get-Content C:\USERS\me\APP\a.txt`: "",
	} {
		event := guesttest.Tool("PowerShell", map[string]any{"command": command})
		event.HomeDir, event.Cwd = `C:\Users\me`, `C:\Users\me\app`
		assert.Equal(t, want, judge(event).Rule, command)
	}
}

func TestEveryHostsSettings(t *testing.T) {
	check(t, "settings", `
		rm -r .github/copilot
		echo {} > .github/copilot/settings.json
		touch ~/.config/opencode/plugins/a.js
		touch opencode.json
		rm .cursor/hooks.json
		sed -i d ~/.hermes/config.yaml`, `
		touch .github/workflows/ci.yml .cursor/rules/a.mdc
		cp dependabot.yml .github
		mkdir -p .github/copilot`)
}

func TestMCPTools(t *testing.T) {
	judge := load(t, "{}")
	for _, c := range []struct {
		tool, key string
		value     any
		want      string
	}{
		{"filesystem__read_text_file", "path", ".env", secret},
		{"filesystem__read_multiple_files", "paths", []string{"a.go", "/etc/passwd"}, outside},
		{"filesystem__move_file", "source", "agent.toml", settings},
		{"filesystem__write_file", "path", "src/a.go", ""},
		{"desktop-commander__start_process", "command", "cat .env", secret},
		{"tools__write_file", "path", "/etc/hosts", outside},
		{"editor__replaceText", "filePath", "/home/user/project/.mcp.json", settings},
		{"books__open", "path", "~/.ssh/id_rsa", secret},
		{"books__open", "path", "/home/user/Books/a.epub", ""},
		{"github__create_or_update_file", "path", "agent.toml", ""},
		{"api__request", "path", "/v1/users", ""},
		{"ssh__read_file", "path", "/etc/passwd", ""},
		{"redis__run", "command", "GET (", ""},
	} {
		event := hooktest.InProject(guesttest.Tool("mcp__"+c.tool, map[string]any{c.key: c.value}))
		hooktest.Blocks(t, judge(event), c.want, c.tool)
	}
}
