package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const helpWidth = 100

// A group lists its commands in the order in which a user needs them.
func init() { cobra.EnableCommandSorting = false }

// addGroup adds commands that agent --help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// addOverview makes agent --help a list of commands. The runner's flags are explained by agent -p --help.
func addOverview(root *cobra.Command) {
	fullHelp := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		if cmd != root || root.Flags().Changed("print") {
			fullHelp(cmd, args)
			return
		}
		printOverview(root.OutOrStdout(), root)
	})
}

func printOverview(w io.Writer, root *cobra.Command) {
	_, _ = fmt.Fprintf(w, "%s\n\nUsage:\n  agent COMMAND [flags]\n  agent -p PROMPT [flags]\n", root.Short)
	for _, group := range root.Groups() {
		_, _ = fmt.Fprintf(w, "\n%s\n", group.Title)
		for _, command := range root.Commands() {
			if command.GroupID == group.ID && !command.Hidden {
				_, _ = fmt.Fprintf(w, "  %-13s %s\n", command.Name(), command.Short)
			}
		}
	}
	_, _ = fmt.Fprintf(w, "\nExamples:\n%s\n", root.Example)
	_, _ = fmt.Fprintf(w, "\nFlags of agent -p, which agent -p --help explains:\n%s\n", flagNames(root.Flags()))
	_, _ = fmt.Fprintln(w, "\nSee also agent COMMAND --help, agent --version and agent completion SHELL.")
}

// flagNames lists the runner's flags on indented lines.
func flagNames(flags *pflag.FlagSet) string {
	lines := []string{" "}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" || flag.Name == "version" {
			return
		}
		word := " --" + flag.Name
		if len(lines[len(lines)-1])+len(word) > helpWidth {
			lines = append(lines, " ")
		}
		lines[len(lines)-1] += word
	})
	return strings.Join(lines, "\n")
}
