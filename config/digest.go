package config

import "fmt"

// Digest is the same for two configurations, also in two processes, only if they run the same hooks
// in the same project. It covers the hooks' modules and scripts, and whether they are trusted.
func (c *Config) Digest() string {
	parts := []any{c.ProjectDir, c.MaxStopBlocks, c.Model, c.Ceiling, c.Sandbox, c.Reports, c.organisation.digest}
	for _, entry := range c.Entries {
		parts = append(parts, entry.Hook.ID(), entry.digest, entry.Trusted, entry.Hook.Broken)
	}
	return digestOf(fmt.Sprintln(parts...))
}
