// Package hostsettings knows where other agents keep their settings, and reads them.
//
// Only this file is compiled into the standard hooks' module, so it imports nothing.
package hostsettings

// Host says where one agent keeps its settings.
type Host struct {
	// Folder is in the home folder, and in a project unless ProjectFolder stands for it there.
	Folder, ProjectFolder string
	// FolderVariable moves the user's Folder, and HomeVariable the home folder above it.
	FolderVariable, HomeVariable string
	// File holds the hooks, and LocalFile those that a project does not share. Both are in Folder.
	File, LocalFile string
	// Guarded names all in Folder that decides which hooks and permissions apply, in lower case.
	Guarded []string
	// Managed is the administrator's folder.
	Managed SystemPaths
}

// SystemPaths has one path for each operating system, with forward slashes, or none.
type SystemPaths struct{ Linux, Darwin, Windows string }

// The hosts.
var (
	ClaudeCode = &Host{
		Folder: ".claude", FolderVariable: "CLAUDE_CONFIG_DIR",
		File: "settings.json", LocalFile: "settings.local.json",
		Guarded: []string{"settings.json", "settings.local.json", "hooks", "plugins"},
		Managed: SystemPaths{
			"/etc/claude-code", "/Library/Application Support/ClaudeCode", "C:/Program Files/ClaudeCode",
		},
	}
	Codex = &Host{
		Folder: ".codex", FolderVariable: "CODEX_HOME", File: "hooks.json",
		Guarded: []string{"config.toml", "hooks.json", "hooks", "rules", ".env"},
		Managed: SystemPaths{"/etc/codex", "/etc/codex", "C:/ProgramData/OpenAI/Codex"},
	}
	Gemini = &Host{
		Folder: ".gemini", HomeVariable: "GEMINI_CLI_HOME", File: "settings.json",
		Guarded: []string{"settings.json", "trustedfolders.json", "hooks", "extensions", ".env"},
		Managed: SystemPaths{"/etc/gemini-cli", "/Library/Application Support/GeminiCli", "C:/ProgramData/gemini-cli"},
	}
	Letta = &Host{
		Folder: ".letta", File: "settings.json", LocalFile: "settings.local.json",
		Guarded: []string{"settings.json", "settings.local.json", "hooks"},
	}
	Copilot = &Host{
		Folder: ".copilot", ProjectFolder: ".github", FolderVariable: "COPILOT_HOME", File: "hooks/wasmhooks.json",
		Guarded: []string{
			"hooks", "settings.json", "config.json", "permissions-config.json", "mcp-config.json", "installed-plugins",
			"extensions",
		},
		Managed: SystemPaths{"/etc/github-copilot", "/etc/github-copilot", "C:/ProgramData/GitHub/Copilot"},
	}
	OpenCode = &Host{
		Folder: ".config/opencode", ProjectFolder: ".opencode", File: "plugins/wasmhooks.js", Guarded: openCodeGuarded,
		Managed: SystemPaths{"/etc/opencode", "/Library/Application Support/opencode", "C:/ProgramData/opencode"},
	}
	Cursor = &Host{
		Folder: ".cursor", File: "hooks.json", Guarded: []string{"hooks.json", "hooks", "cli.json", "cli-config.json"},
		Managed: SystemPaths{"/etc/cursor", "/Library/Application Support/Cursor", "C:/ProgramData/Cursor"},
	}
	Hermes = &Host{
		Folder: ".hermes", FolderVariable: "HERMES_HOME", File: "config.yaml",
		Guarded: []string{"config.yaml", hermesApprovals, "plugins", "hooks", "agent-hooks", ".env"},
		Managed: SystemPaths{Linux: "/etc/hermes", Darwin: "/etc/hermes"},
	}
)

const hermesApprovals = "shell-hooks-allowlist.json"

var (
	openCodeGuarded = []string{"plugins", "plugin", "opencode.json", "opencode.jsonc", "config.json", "package.json"}
	// copilotProjectFiles can turn off the user's hooks too.
	copilotProjectFiles = []string{"copilot/settings.json", "copilot/settings.local.json"}
)

// All lists the folders that hold hosts' settings. A ProjectFolder is an item of its own.
var All = []*Host{
	ClaudeCode, Codex, Gemini, Letta, Copilot, OpenCode, Cursor, Hermes,
	{Folder: Copilot.ProjectFolder, Guarded: append([]string{"hooks", "extensions"}, copilotProjectFiles...)},
	{Folder: OpenCode.ProjectFolder, Guarded: openCodeGuarded},
}

// LooseFiles are the names of settings files that lie outside any host's Folder.
var LooseFiles = []string{".claude.json", ".mcp.json", "opencode.json", "opencode.jsonc"}
