package testkit

import "path/filepath"

// LettaOffline returns the flags that put Letta Code on its offline backend, whose model runs one
// harmless command and then repeats its output.
func LettaOffline() []string {
	return []string{"--backend", "local", "--dev-backend", "fake-headless-tool-call", "--toolset", "default"}
}

// LettaEnviron is the whole environment for Letta Code and its SDK: a scratch home, a dummy key,
// no telemetry or updates, and mock in place of every server that it would look for.
func LettaEnviron(node, home, mock string) []string {
	return []string{
		"PATH=" + filepath.Dir(node) + ":/usr/bin:/bin", "HOME=" + home, "TMPDIR=" + home,
		"AGENT_HOME=" + filepath.Join(home, "agent"), "AGENT_RESIDENT=off",
		"LETTA_API_KEY=dummy", "LETTA_LOCAL_BACKEND_EXECUTOR=deterministic", "LETTA_SKIP_KEYCHAIN_CHECK=1",
		"DISABLE_AUTOUPDATER=1", "LETTA_CODE_TELEM=0", "DO_NOT_TRACK=1",
		"LETTA_BASE_URL=" + mock, "OLLAMA_BASE_URL=" + mock, "LMSTUDIO_BASE_URL=" + mock + "/v1",
		"LLAMA_CPP_BASE_URL=" + mock,
		"NODE_USE_ENV_PROXY=1", "NODE_NO_WARNINGS=1", "HTTP_PROXY=" + mock, "HTTPS_PROXY=" + mock,
		"NO_PROXY=" + mock[len("http://"):],
	}
}
