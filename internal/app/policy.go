package app

// Policy says which hooks a run uses. It is all that another process needs to use the same ones:
// the resident process, a resumed goal, or agent flush. It is stored, and holds no secret.
type Policy struct {
	// Dir is where the session started.
	Dir string `json:"dir,omitempty"`
	// ConfigFile replaces the user's and the project's files. The default is AGENT_CONFIG.
	ConfigFile string `json:"config_file,omitempty"`
	// Server is the URL of an agent serve whose policy applies too. The default is AGENT_SERVER.
	Server string `json:"server,omitempty"`
	// TrustProject trusts the project's files, and records nothing.
	TrustProject bool `json:"trust_project,omitempty"`
}
