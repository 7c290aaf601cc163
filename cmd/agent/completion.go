package main

import "github.com/spf13/cobra"

// addCompletion gives cobra's own commands the examples that every other command has.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  agent help test"
		case "completion":
			cmd.Example = "  source <(agent completion bash)"
			for _, shell := range cmd.Commands() {
				shell.Example = "  agent completion " + shell.Name()
			}
		}
	}
}
